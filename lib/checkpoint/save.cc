// A save takes two rounds. In the first, each rank offers its shards, and rank 0 checks that they
// tile every tensor and says who writes which. In the second they write, and rank 0 publishes.

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include "lib/checkpoint/checkpoint.h"
#include "lib/checkpoint/commit.h"
#include "lib/checkpoint/data_file.h"
#include "lib/checkpoint/entry.h"
#include "lib/checkpoint/rendezvous.h"
#include "lib/checkpoint/slabs.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/wrappers/backend_tensor.h"
#include "lib/wrappers/boxes.h"
#include "lib/wrappers/sharding_plan.h"

namespace recperf {
namespace internal {
namespace {

using Messages = std::vector<std::string>;

TensorRecord OfferOf(const std::string& name, const Entry& entry) {
  TensorRecord tensor{.may_grow = !entry.global_size, .keys = entry.keys, .listed = entry.listed};
  if (tensor.may_grow && entry.pieces.empty()) return tensor;
  tensor.dtype = DtypeName(name, entry.dtype);
  if (entry.global_size) tensor.size = *entry.global_size;
  for (const std::unique_ptr<Piece>& piece : entry.pieces) {
    const Box& box = piece->box();
    tensor.size.resize(box.size.size());
    for (size_t d = 0; d < box.size.size(); ++d) {
      tensor.size[d] = std::max(tensor.size[d], box.offset[d] + box.size[d]);
    }
    if (CheckedVolume(box.size) != 0) tensor.chunks.push_back({box});
  }
  return tensor;
}

// What every rank does.
class Writer {
 public:
  std::string Offer(const StateDict& state) {
    Index offer;
    for (const auto& [name, tensor] : state) {
      const Entry& entry = entries_.emplace(name, MakeEntry(name, tensor)).first->second;
      offer.tensors.emplace(name, OfferOf(name, entry));
    }
    return SerializeIndex(offer);
  }

  // Returns the order, with the file and each chunk's place in it filled in.
  std::string Write(const std::filesystem::path& folder, std::string_view message) const {
    RECPERF_RANGE("wrappers/checkpoint/write");
    Index order = ParseIndex(message, "rank 0's message");
    std::vector<ChunkToWrite> chunks;
    for (auto& [name, tensor] : order.tensors) {
      const Entry& entry = entries_.at(name);
      const auto element = static_cast<int64_t>(c10::elementSize(entry.dtype));
      std::map<Box, const Piece*> pieces;
      for (const std::unique_ptr<Piece>& piece : entry.pieces) pieces[piece->box()] = piece.get();
      for (ChunkRecord& chunk : tensor.chunks) {
        const Piece* piece = entry.listed ? entry.pieces[0].get() : pieces.at(chunk.box);
        const auto produce = [piece, element](const auto& sink) {
          ForEachSlab(piece->box(), piece->box(), element, [&](const Box& slab, int64_t) {
            const at::Tensor part = piece->Read(slab);
            RECPERF_RANGE("wrappers/checkpoint/write_slab", part.numel() * element);
            sink(std::span(static_cast<const std::byte*>(part.const_data_ptr()), part.nbytes()));
          });
        };
        chunks.push_back(
            {name, tensor.dtype, element, chunk.box.size == tensor.size, &chunk, produce});
      }
    }
    for (FileRecord& file : order.files) file = WriteDataFile(folder / file.name, order.id, chunks);
    return SerializeIndex(order);
  }

 private:
  std::map<std::string, Entry> entries_;
};

// What only rank 0 does.
class Coordinator {
 public:
  Coordinator(std::filesystem::path folder, int64_t step)
      : folder_(std::move(folder)), step_(step) {}

  // A rank with nothing to write gets no file.
  Messages Order(const Messages& offers) {
    index_ = MergeOffers(ParseAll(offers));
    index_.id = RandomId();
    index_.step = step_;
    std::vector<Index> orders(offers.size(), Index{.id = index_.id});
    for (auto& [name, tensor] : index_.tensors) {
      for (ChunkRecord& chunk : std::exchange(tensor.chunks, {})) {
        auto& tensors = orders[chunk.file].tensors;
        const auto part = tensors.try_emplace(name, TensorRecord{tensor.dtype, tensor.size}).first;
        part->second.chunks.push_back(std::move(chunk));
      }
    }
    Messages messages;
    std::vector<std::string> files;
    for (int64_t rank = 0; rank < std::ssize(orders); ++rank) {
      if (!orders[rank].tensors.empty()) {
        orders[rank].files.push_back({files.emplace_back(DataFileName(index_.id, rank))});
      }
      messages.push_back(SerializeIndex(orders[rank]));
    }
    commit_.emplace(folder_, std::move(files));
    return messages;
  }

  Messages Publish(const Messages& reports) {
    RECPERF_RANGE("wrappers/checkpoint/commit");
    for (Index& report : ParseAll(reports)) {
      for (auto& [name, tensor] : report.tensors) {
        for (ChunkRecord& chunk : tensor.chunks) {
          chunk.file = std::ssize(index_.files);
          index_.tensors.at(name).chunks.push_back(std::move(chunk));
        }
      }
      index_.files.insert(index_.files.end(), report.files.begin(), report.files.end());
    }
    commit_->Publish(index_);
    return Messages(reports.size());
  }

 private:
  static std::vector<Index> ParseAll(const Messages& messages) {
    std::vector<Index> all;
    for (const std::string& message : messages) {
      all.push_back(ParseIndex(message, StrFormat("rank {}'s message", all.size())));
    }
    return all;
  }

  std::filesystem::path folder_;
  int64_t step_;
  Index index_;
  std::optional<Commit> commit_;
};

}  // namespace
}  // namespace internal

void SaveCheckpoint(const std::filesystem::path& folder, const StateDict& state,
                    const SaveOptions& options) {
  RECPERF_RANGE("wrappers/checkpoint/save");
  if (options.rank < 0 || options.rank >= options.world_size ||
      options.world_size > ShardingPlan::kMaxShards) {
    throw InputError(StrFormat("cannot save as rank {} of {}; need 0 <= rank < world_size <= {}",
                               options.rank, options.world_size, ShardingPlan::kMaxShards));
  }
  if (folder.empty()) throw InputError("cannot save: the folder's name is empty");
  internal::CreateFolders(internal::WorkFolder(folder));
  internal::Rendezvous rendezvous(internal::WorkFolder(folder), {options.rank, options.world_size,
                                                                 options.step, options.timeout});
  internal::Writer writer;
  internal::Coordinator coordinator(folder, options.step);
  const std::string order = rendezvous.Round(
      [&] { return writer.Offer(state); }, [&](auto& offers) { return coordinator.Order(offers); });
  rendezvous.Round([&] { return writer.Write(folder, order); },
                   [&](auto& reports) { return coordinator.Publish(reports); });
}

StateDict StageStateDict(const StateDict& state) {
  RECPERF_RANGE("wrappers/checkpoint/stage");
  const at::NoGradGuard no_grad;
  StateDict staged;
  for (const auto& [name, tensor] : state) {
    internal::CheckSupported(name, tensor);
    if (BackendTensor::Is(tensor)) {
      staged.emplace(name, BackendTensor(tensor).Snapshot());
    } else {
      staged.emplace(name, at::empty_like(tensor, at::device(at::kCPU)).copy_(tensor));
    }
  }
  return staged;
}

std::future<void> SaveCheckpointAsync(const std::filesystem::path& folder, const StateDict& state,
                                      const SaveOptions& options) {
  // The caller may change its working folder while the save runs.
  auto save = [where = folder.empty() ? folder : std::filesystem::absolute(folder),
               staged = StageStateDict(state), options]() mutable {
    NameThisThread("recperf-save");
    // Moved, so that the copy is freed now and not with the future.
    SaveCheckpoint(where, std::exchange(staged, {}), options);
  };
  return std::async(std::launch::async, std::move(save));
}

std::vector<WriteItem> WriteItems(const StateDict& state) {
  std::vector<WriteItem> items;
  for (const auto& [name, tensor] : state) {
    const internal::Entry entry = internal::MakeEntry(name, tensor);
    for (const std::unique_ptr<internal::Piece>& piece : entry.pieces) {
      items.push_back(
          {name, piece->box(), entry.dtype, entry.global_size.value_or(std::vector<int64_t>())});
    }
  }
  return items;
}

}  // namespace recperf
