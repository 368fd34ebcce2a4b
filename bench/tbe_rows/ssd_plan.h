// How a benchmark sets up its SSD TBE, and what that will take. Needs no libtorch.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "bench/harness/family.h"
#include "bench/harness/row.h"
#include "bench/tbe_rows/model.h"
#include "lib/core/text.h"
#include "lib/store/row_store.h"
#include "lib/tbe/config.h"

namespace recperf::bench {

// Both sides get write buffers of one eighth of the data.
inline StoreOptions OurStore(const std::filesystem::path& scratch, int64_t data_bytes,
                             StoreKind kind = StoreKind::kRocksDb) {
  return {.directory = scratch / "ours", .write_buffer_bytes = data_bytes / 8 + 1, .kind = kind};
}

// The default of FBGEMM's own SSD benchmark.
inline constexpr int64_t kFbgemmShards = 8;

// FBGEMM's options, with a thread for each shard.
inline StoreOptions FbgemmStore(const std::filesystem::path& scratch, int64_t data_bytes,
                                int64_t shards) {
  return {.directory = scratch / StrFormat("baseline-{}", shards),
          .tuning = RocksDbTuning::kFbgemm,
          .shards = shards,
          .io_threads = shards,
          .write_buffer_bytes = data_bytes / 8 + 1};
}

// Of a store benchmark: ours, two baselines and the raw file. A store can take five times its data
// before it compacts, or twice while it is filled.
inline int64_t StoreRowDisk(int64_t data_bytes, bool writes, bool baselines) {
  return (writes ? (baselines ? 16 : 5) : (baselines ? 5 : 2)) * data_bytes;
}

// Skips the benchmark unless the disk has room.
inline void RequireDisk(const std::filesystem::path& folder, int64_t needed) {
  const auto available = static_cast<int64_t>(std::filesystem::space(folder).available);
  if (needed <= available) return;
  throw SkipRow(
      StrFormat("needs {} MiB in --ssd-dir; {} MiB are free", needed >> 20, available >> 20));
}

// The raw disk of a ceiling works on a file as large as the store, up to this.
inline constexpr int64_t kMostRawDiskBytes = int64_t{4} << 30;

// How many batches a benchmark announces to a cache that looks ahead.
inline constexpr int64_t kAnnouncedBatches = 16;

enum class Phase {
  kWarm,    // timed once the cache has filled twice over
  kCold,    // the same, and the check proves that its rows come from the device
  kSteady,  // timed once the store has been rewritten too, so that compaction is under way
};

struct SsdPlan {
  StoreKind store = StoreKind::kRocksDb;
  bool offloading = true;
  double cache_share = 0.05;  // of the rows
  double host_tier_share = 0;
  int64_t depth = 1;
  CachePolicy policy = CachePolicy::kFrequency;
  // 0 leaves each to the store's usual setting.
  int64_t shards = 0;
  int64_t io_threads = 0;
  int64_t write_buffer_bytes = 0;

  Phase phase = Phase::kWarm;
  std::optional<int64_t> warm_up_steps;  // instead of as many as the phase takes
  int64_t block = 4;                     // the least steps between two drains
  bool baseline = true;
  bool ceiling = true;
};

// Such as "store:rocksdb/offload:on", for a benchmark's name.
std::string PlanName(const SsdPlan& plan);

// The store's directory is only a name, until FilledStores::Placed has put it somewhere.
SsdConfig OurConfig(const Model& model, const SsdPlan& plan);
// FBGEMM's design, with as many rows in memory.
SsdConfig FbgemmConfig(const Model& model, const SsdPlan& plan, int64_t shards);

// The bytes of an SSD TBE whose rows have all been written, by arithmetic.
struct Footprint {
  int64_t cache = 0;    // with the host tier
  int64_t state = 0;    // optimizer state that is not offloaded
  int64_t index = 0;    // the store's, at most
  int64_t buffers = 0;  // the store's write buffers
  int64_t data = 0;     // on disk, one copy of each row

  int64_t memory() const { return cache + state + index + buffers; }
  // With room to compact, and for the old rows that a benchmark leaves behind.
  int64_t DiskToRun() const;
  // For a job that runs on and on: the most that the store grows to, and a checkpoint.
  int64_t DiskToTrain(StoreKind store) const;
};

Footprint FootprintOf(const TbeConfig& config, const SsdConfig& ssd);

// Of a stored row, over all rows of the tables.
int64_t MeanRowBytes(const TbeConfig& config, const SsdConfig& ssd);

// Of weights and optimizer state.
int64_t DenseBytes(const TbeConfig& config);

// Whether a step benchmark can check its results on a dense copy of the tables.
bool DenseCopyFits(const Model& model);

Needs NeedsOf(const Model& model, const SsdPlan& plan);

// The float tables, and three quantised copies with room to compact.
inline Needs QuantizedNeeds(const Model& model) {
  return {.memory = 3 * DenseBytes(model.config) / 2, .disk = 2 * model.WeightBytes()};
}

}  // namespace recperf::bench
