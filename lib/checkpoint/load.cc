// A load plans every read, checks every file that the plan needs and every value that changes its
// dtype, and only then copies.

#include <ATen/ATen.h>

#include "lib/checkpoint/casts.h"
#include "lib/checkpoint/checkpoint.h"
#include "lib/checkpoint/data_file.h"
#include "lib/checkpoint/entry.h"
#include "lib/checkpoint/listed_load.h"
#include "lib/checkpoint/slabs.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/wrappers/backend_tensor.h"
#include "lib/wrappers/box_tree.h"
#include "lib/wrappers/boxes.h"

namespace recperf {
namespace internal {
namespace {

// One pass over part of a saved chunk, for all the local shards that want the same rows of it.
struct Pass {
  std::string shard;
  const ChunkRecord* chunk;
  at::ScalarType dtype;
  at::ScalarType target_dtype;
  int64_t chunk_bytes;
  Box wanted;
  std::vector<const Piece*> targets;
  bool last = false;
};
using PassesByFile = std::map<int64_t, std::vector<Pass>>;

std::string DescribeKeys(const KeysRecord& keys, const KeysRecord& other) {
  const auto same = std::ranges::mismatch(keys.keys, other.keys).in1 - keys.keys.begin();
  const auto alike = std::ranges::mismatch(keys.lengths, other.lengths).in1 - keys.lengths.begin();
  const size_t i = std::min(same, alike);
  std::string text = StrFormat("{} keys on dimension {}", keys.keys.size(), keys.key_dim);
  if (i >= keys.keys.size() || i >= keys.lengths.size()) return text;
  return text + StrFormat(" (key {} is {} of length {})", i, Quoted(keys.keys[i]), keys.lengths[i]);
}

void CheckFit(const std::string& name, const Entry& entry, const TensorRecord& saved) {
  const auto fail = [&](const std::string& problem) {
    throw InputError(StrFormat("cannot load tensor {}: {}", Quoted(name), problem));
  };
  if (entry.global_size && *entry.global_size != saved.size) {
    fail(StrFormat("it was saved with size {}, not {}", Bracketed(saved.size),
                   Bracketed(*entry.global_size)));
  }
  if (entry.keys && saved.keys && entry.keys != saved.keys) {
    fail(StrFormat("it was saved with {}, not {}", DescribeKeys(*saved.keys, *entry.keys),
                   DescribeKeys(*entry.keys, *saved.keys)));
  }
  for (const std::unique_ptr<Piece>& piece : entry.pieces) {
    if (IsInside(piece->box(), saved.size)) continue;
    fail(StrFormat("the shard {} is outside its saved size {}", Describe(piece->box()),
                   Bracketed(saved.size)));
  }
  std::vector<Box> boxes;
  boxes.reserve(saved.chunks.size());
  for (const ChunkRecord& chunk : saved.chunks) boxes.push_back(chunk.box);
  if (const auto fault = TilingFault(boxes, saved.size)) fail("in the index, " + *fault);
}

template <class Pieces>
BoxTree TreeOf(const Pieces& pieces) {
  std::vector<const Box*> boxes;
  boxes.reserve(pieces.size());
  for (const auto& piece : pieces) boxes.push_back(&piece->box());
  return BoxTree(std::move(boxes));
}

void PlanTensor(const std::string& name, const Entry& entry, const Index& index,
                PassesByFile& passes) {
  const auto found = index.tensors.find(name);
  if (found == index.tensors.end()) {
    throw InputError(StrFormat("the checkpoint has no tensor {}", Quoted(name)));
  }
  const TensorRecord& saved = found->second;
  CheckFit(name, entry, saved);
  const at::ScalarType dtype = DtypeNamed(name, saved.dtype);
  const BoxTree pieces = TreeOf(entry.pieces);
  for (const ChunkRecord& chunk : saved.chunks) {
    std::map<std::pair<int64_t, int64_t>, Pass> by_rows;
    for (const auto& [position, part] : pieces.Meeting(chunk.box)) {
      const auto rows = part.size.empty() ? std::pair<int64_t, int64_t>()
                                          : std::pair(part.offset[0], part.size[0]);
      Pass& pass =
          by_rows.try_emplace(rows, Pass{"", &chunk, dtype, entry.dtype, 0, part}).first->second;
      Extend(pass.wanted, part);
      pass.targets.push_back(entry.pieces[position].get());
    }
    for (auto& [rows, pass] : by_rows) {
      pass.last = entry.loads_last;
      pass.shard = StrFormat("the shard {} of tensor {}", Describe(chunk.box), Quoted(name));
      if (chunk.file < 0 || chunk.file >= std::ssize(index.files) ||
          __builtin_mul_overflow(*CheckedVolume(chunk.box.size), c10::elementSize(dtype),
                                 &pass.chunk_bytes)) {
        throw InputError(StrFormat("cannot load {}: its index entry is impossible", pass.shard));
      }
      passes[chunk.file].push_back(std::move(pass));
    }
  }
}

// Calls use(target, part of its box, the values there).
template <class Use>
void RunPass(const Pass& pass, DataFileReader& reader, const Use& use) {
  const BoxTree targets = TreeOf(pass.targets);
  const auto element = static_cast<int64_t>(c10::elementSize(pass.dtype));
  ForEachSlab(pass.chunk->box, pass.wanted, element, [&](const Box& slab, int64_t begin) {
    const int64_t end = begin + *CheckedVolume(slab.size) * element;
    RECPERF_RANGE("wrappers/checkpoint/read_slab", end - begin);
    const std::span<std::byte> bytes =
        reader.Read(*pass.chunk, pass.chunk_bytes, begin, end, pass.shard);
    const at::Tensor values = at::from_blob(bytes.data(), slab.size, pass.dtype);
    for (const auto& [position, part] : targets.Meeting(slab)) {
      use(*pass.targets[position], part, Narrow(values, slab, part));
    }
  });
}

void CheckCast(const Pass& pass, DataFileReader& reader) {
  if (!CastMayFail(pass.dtype, pass.target_dtype)) return;
  RunPass(pass, reader,
          [&](const Piece& /*target*/, const Box& /*part*/, const at::Tensor& values) {
            if (const auto fault = CastFault(values, pass.target_dtype)) {
              throw InputError(StrFormat("cannot load {}, which is {}, into a {} tensor: {}",
                                         pass.shard, c10::toString(pass.dtype),
                                         c10::toString(pass.target_dtype), *fault));
            }
          });
}

void Copy(const Piece& target, const Box& part, const at::Tensor& values) {
  target.Write(part, values);
}

// Files are open one at a time, because a checkpoint may have more than a process may open.
LoadResult Load(const std::filesystem::path& folder, const Index& index, const Entries& entries,
                std::span<const LiveListedRows* const> to_clear = {}) {
  PassesByFile passes;
  for (const auto& [name, entry] : entries) PlanTensor(name, entry, index, passes);
  LoadResult result{.step = index.step};
  for (auto& [file, list] : passes) {
    DataFileReader reader(folder, index.files[file], list[0].shard);
    for (const Pass& pass : list) reader.CheckPlace(*pass.chunk, pass.chunk_bytes, pass.shard);
    std::ranges::stable_sort(list, {}, [](const Pass& pass) { return pass.chunk->data_at; });
    const int64_t header_bytes = reader.bytes_read();
    for (const Pass& pass : list) CheckCast(pass, reader);
    result.bytes_read += reader.bytes_read() - header_bytes;
  }
  for (const LiveListedRows* table : to_clear) table->Clear();
  for (const bool last : {false, true}) {
    for (const auto& [file, list] : passes) {
      if (std::ranges::count(list, last, &Pass::last) == 0) continue;
      RECPERF_RANGE("wrappers/checkpoint/read");
      DataFileReader reader(folder, index.files[file], list[0].shard);
      for (const Pass& pass : list) {
        if (pass.last == last) RunPass(pass, reader, Copy);
      }
      result.bytes_read += reader.bytes_read();
    }
  }
  return result;
}

// The entries of the `special` tensors depend on the index, and are made here.
LoadResult LoadState(const std::filesystem::path& folder, const Index& index, StateDict special,
                     Entries& entries) {
  std::vector<const RowNotes*> missing;
  for (auto next = special.begin(); next != special.end();) {
    const auto [name, tensor] = *next++;
    entries.erase(name);
    if (AsNotes(tensor) != nullptr && !index.tensors.contains(name)) {
      missing.push_back(AsNotes(tensor));
      special.erase(name);
    } else if (AsListed(tensor) == nullptr) {
      entries.emplace(name, MakeEntry(name, tensor));
    }
  }
  const auto load_ids = [&](const Entries& ids) { Load(folder, index, ids); };
  const std::vector<const LiveListedRows*> tables =
      AddListedEntries(special, index, load_ids, entries);
  for (const auto& [name, tensor] : special)
    entries.at(name).loads_last = AsNotes(tensor) != nullptr;
  const LoadResult result = Load(folder, index, entries, tables);
  for (const RowNotes* notes : missing) notes->Reset();
  return result;
}

}  // namespace
}  // namespace internal

LoadResult LoadCheckpoint(const std::filesystem::path& folder, const StateDict& state) {
  RECPERF_RANGE("wrappers/checkpoint/load");
  internal::Entries entries;
  StateDict special;
  for (const auto& [name, tensor] : state) {
    if (BackendTensor::Is(tensor) && BackendTensor(tensor).is_snapshot())
      throw InputError(StrFormat("cannot load {} into a snapshot", Quoted(name)));
    if (internal::AsListed(tensor) != nullptr || internal::AsNotes(tensor) != nullptr) {
      special.emplace(name, tensor);
    } else {
      entries.emplace(name, internal::MakeEntry(name, tensor));
    }
  }
  internal::Index index = internal::ReadIndex(folder);
  constexpr int kAttempts = 8;
  for (int attempt = 1;; ++attempt) {
    try {
      return internal::LoadState(folder, index, special, entries);
    } catch (const InputError&) {
      // A save may have replaced the checkpoint and deleted its files meanwhile.
      internal::Index current = internal::ReadIndex(folder);
      if (current.id == index.id || attempt == kAttempts) throw;
      index = std::move(current);
    }
  }
}

}  // namespace recperf
