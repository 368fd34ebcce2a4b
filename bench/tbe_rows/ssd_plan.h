// How a row sets up its SSD TBE, and what that will take. Needs no libtorch.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "bench/harness/family.h"
#include "bench/tbe_rows/model.h"
#include "lib/tbe/config.h"

namespace recperf::bench {

// The raw disk of a ceiling works on a file as large as the store, up to this.
inline constexpr int64_t kMostRawDiskBytes = int64_t{4} << 30;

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

// Such as "store:rocksdb/offload:on", for a row's name.
std::string PlanName(const SsdPlan& plan);

// The store's directory is only a name, until Fills::Placed has put it somewhere.
SsdConfig OurConfig(const Model& model, const SsdPlan& plan);
// FBGEMM's design, with as much memory.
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
};

Footprint FootprintOf(const TbeConfig& config, const SsdConfig& ssd);

// Of weights and optimizer state.
int64_t DenseBytes(const TbeConfig& config);

// Whether a step row can check its results on a dense copy of the tables.
bool DenseCopyFits(const Model& model);

Needs NeedsOf(const Model& model, const SsdPlan& plan);

}  // namespace recperf::bench
