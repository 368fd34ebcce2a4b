#include "lib/checkpoint/commit.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"
#include "lib/wrappers/boxes.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

// This line, then one file name a line.
constexpr std::string_view kJournalHeading = "recperf-journal-1\n";

fs::path Journal(const fs::path& folder) { return WorkFolder(folder) / "journal"; }

std::set<std::string> FilesOfEarlierSaves(const fs::path& folder) {
  std::set<std::string> names;
  const std::string journal = ReadFileIfAny(Journal(folder), kMaxIndexBytes).value_or("");
  std::istringstream lines(journal.starts_with(kJournalHeading) ? journal : "");
  for (std::string line; std::getline(lines, line);) {
    if (IsDataFileName(line) && fs::exists(folder / line)) names.insert(line);
  }
  try {
    for (const FileRecord& file : ReadIndex(folder).files) names.insert(file.name);
  } catch (const InputError&) {
    // There is no checkpoint yet, or a damaged one, which must not stop a good one being saved.
  }
  return names;
}

struct Held {
  int64_t rank;
  const TensorRecord* tensor;
};

[[noreturn]] void Disagree(const std::string& name, const Held& a, const Held& b) {
  const auto describe = [](const Held& held) {
    return StrFormat("{} {} on rank {}", held.tensor->dtype, Bracketed(held.tensor->size),
                     held.rank);
  };
  throw InputError(StrFormat("tensor {} is {}, but {}{}", Quoted(name), describe(a), describe(b),
                             a.tensor->keys != b.tensor->keys ? " with other keys" : ""));
}

TensorRecord JoinLists(const std::string& name, const std::vector<Held>& holders) {
  const TensorRecord& first = *holders[0].tensor;
  TensorRecord joined{.dtype = first.dtype, .size = first.size};
  int64_t rows = 0;
  for (const Held& held : holders) {
    const TensorRecord& tensor = *held.tensor;
    if (!tensor.listed || tensor.dtype != first.dtype || tensor.size.empty() ||
        !std::equal(tensor.size.begin() + 1, tensor.size.end(), first.size.begin() + 1,
                    first.size.end())) {
      Disagree(name, holders[0], held);
    }
    for (const ChunkRecord& chunk : tensor.chunks) {
      joined.chunks.push_back({chunk.box, held.rank});
      joined.chunks.back().box.offset[0] = rows;
    }
    rows += tensor.size[0];
  }
  joined.size[0] = rows;
  return joined;
}

TensorRecord MergeTensor(const std::string& name, const std::vector<Held>& holders) {
  if (holders.empty()) return {.dtype = "F32", .size = {0, 0}};
  if (std::ranges::any_of(holders, [](const Held& held) { return held.tensor->listed; }))
    return JoinLists(name, holders);
  // A rank that knows the global size speaks for all.
  const auto sure =
      std::ranges::find_if(holders, [](auto& held) { return !held.tensor->may_grow; });
  const Held& model = sure == holders.end() ? holders[0] : *sure;
  TensorRecord merged{
      .dtype = model.tensor->dtype, .size = model.tensor->size, .keys = model.tensor->keys};

  std::set<Box> boxes;
  for (const Held& held : holders) {
    const TensorRecord& tensor = *held.tensor;
    if (tensor.dtype != merged.dtype || tensor.size.size() != merged.size.size() ||
        tensor.keys != merged.keys || (!tensor.may_grow && tensor.size != merged.size)) {
      Disagree(name, model, held);
    }
    for (size_t d = 0; model.tensor->may_grow && d < merged.size.size(); ++d) {
      merged.size[d] = std::max(merged.size[d], tensor.size[d]);
    }
    for (const ChunkRecord& chunk : tensor.chunks) {
      if (boxes.insert(chunk.box).second) merged.chunks.push_back({chunk.box, held.rank});
    }
  }
  if (const auto fault = TilingFault(std::vector(boxes.begin(), boxes.end()), merged.size)) {
    throw InputError(StrFormat("tensor {}: {}", Quoted(name), *fault));
  }
  return merged;
}

}  // namespace

Commit::Commit(fs::path folder, std::vector<std::string> new_files)
    : folder_(std::move(folder)),
      new_files_(std::move(new_files)),
      old_files_(FilesOfEarlierSaves(folder_)) {
  std::string text(kJournalHeading);
  for (const std::string& name : old_files_) text += name + '\n';
  for (const std::string& name : new_files_) text += name + '\n';
  // If a power cut loses it, some files stay behind; no checkpoint is harmed.
  ReplaceFile(Journal(folder_), WorkFolder(folder_) / "journal.new", text, Durability::kVisible);
}

Commit::~Commit() {
  if (may_be_published_) return;
  for (const std::string& name : new_files_) RemoveFile(folder_ / name);
}

void Commit::Publish(const Index& index) {
  const std::string text = SerializeIndex(index);
  // The data files' names must reach the disk before the index that lists them.
  Sync(folder_);
  may_be_published_ = true;
  ReplaceFile(folder_ / kIndexName, WorkFolder(folder_) / "index.new", text, Durability::kOnDisk);
  // One that cannot be removed stays in the journal for the next save.
  for (const std::string& name : old_files_) RemoveFile(folder_ / name);
}

Index MergeOffers(const std::vector<Index>& offers) {
  std::map<std::string, std::vector<Held>> by_name;
  for (int64_t rank = 0; rank < std::ssize(offers); ++rank) {
    for (const auto& [name, tensor] : offers[rank].tensors) {
      std::vector<Held>& holders = by_name[name];
      if (!tensor.dtype.empty()) holders.push_back({rank, &tensor});
    }
  }
  Index merged;
  for (const auto& [name, holders] : by_name) merged.tensors[name] = MergeTensor(name, holders);
  return merged;
}

}  // namespace recperf::internal
