// Saves a state dict from N ranks and loads it on M ranks, under any sharding plan.
//
//   SaveCheckpoint("run/ckpt", {{"table", table}, {"bias", bias}},
//                  {.rank = rank, .world_size = 8, .step = step});  // on every rank
//   LoadCheckpoint("run/ckpt", {{"table", resharded}});             // on any rank, alone
//
// Ranks are processes or threads that share only the folder. docs/wrappers.md has the format and
// its limits. These functions throw InputError for a state dict or checkpoint that is unusable, and
// IoError if the disk fails or a rank does not answer.

#pragma once

#include <ATen/core/Tensor.h>

#include <chrono>
#include <filesystem>
#include <future>
#include <map>
#include <string>
#include <vector>

#include "lib/core/error.h"
#include "lib/wrappers/box.h"

namespace recperf {

// Plain tensors, KeyedTensors, LocalShardsWrappers, ShardedTensors and BackendTensors.
using StateDict = std::map<std::string, at::Tensor>;

struct SaveOptions {
  int64_t rank = 0;
  int64_t world_size = 1;
  // Recorded in the checkpoint. The ranks must agree on it, which keeps a rank that is late for one
  // save out of the next.
  int64_t step = 0;
  // How long to wait for the other ranks: to arrive, and again to finish writing.
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
};

// Every rank calls it, and it returns once the whole checkpoint is on disk. Until then, and if any
// rank fails, the folder's earlier checkpoint stays loadable.
//
// For each name, the ranks' shards together must cover the tensor exactly once. A plain or keyed
// tensor, or a shard that several ranks hold, is taken from the lowest rank that has it.
void SaveCheckpoint(const std::filesystem::path& folder, const StateDict& state,
                    const SaveOptions& options = {});

// A copy on the CPU, made with empty_like and copy_, so each wrapper keeps its kind. Of a
// BackendTensor it takes a snapshot instead.
StateDict StageStateDict(const StateDict& state);

// Stages, then saves on another thread; the tensors may change as soon as it returns. get() throws
// what the save threw. Wait for it before the next save to the same folder.
[[nodiscard]] std::future<void> SaveCheckpointAsync(const std::filesystem::path& folder,
                                                    const StateDict& state,
                                                    const SaveOptions& options = {});

struct LoadResult {
  int64_t step = 0;
  // Tensor data only, in whole checksummed blocks.
  int64_t bytes_read = 0;
};

// Fills the tensors of `state` in place, casting to their dtypes, and reads only the parts that
// they cover. Names, sizes, keys and the presence of files are checked before anything changes.
// Damaged data is never copied, but blocks before it have been.
LoadResult LoadCheckpoint(const std::filesystem::path& folder, const StateDict& state);

struct WriteItem {
  std::string name;
  Box box;
  at::ScalarType dtype;
  // Empty for a LocalShardsWrapper, which does not know it.
  std::vector<int64_t> global_size;
};

// What this rank offers to a save: one item per local shard, in order.
std::vector<WriteItem> WriteItems(const StateDict& state);

}  // namespace recperf
