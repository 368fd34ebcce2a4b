// Times what a hit, a miss and a write-back cost a model's SSD TBE on this machine.

#pragma once

#include <array>
#include <cstdint>
#include <filesystem>

#include "bench/sizing/cache_simulation.h"
#include "bench/sizing/estimate.h"
#include "bench/tbe_rows/model.h"

namespace recperf::bench {

// Hits are the model's own batches, all cached. Misses and write-backs are those of a store of at
// most `store_bytes` in the steady state, with as many in a step and of the same widths as in
// `typical`. The result has offloading off and then on, which take turns.
std::array<StepCosts, 2> MeasureCosts(const ModelSpec& spec, const SsdPlan& plan,
                                      const CacheTraffic& typical, int64_t store_bytes,
                                      const std::filesystem::path& ssd_dir);

}  // namespace recperf::bench
