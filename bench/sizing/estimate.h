// A step at full size, from a simulated cache and measured costs, and the setting to advise.

#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "bench/sizing/cache_simulation.h"
#include "bench/tbe_rows/ssd_plan.h"

namespace recperf::bench {

// In seconds, with the prefetching and the background work of a real step.
struct StepCosts {
  double hit = 0;  // of each id in a batch, all of whose rows are cached
  double miss = 0;
  double write_back = 0;
  double written_bytes = 0;  // by the device, for each write-back
  int64_t store_bytes = 0;   // of the store that was timed
};

struct Estimate {
  SsdPlan plan;
  CacheTraffic traffic;
  Footprint footprint;
  double step_seconds = 0;
  double written_bytes_per_day = 0;
  // The batches in flight need more rows than the cache has. `footprint` has room for them.
  bool overflows = false;
  // All ids of a log fit in the cache, which says nothing about a longer one.
  bool log_too_short = false;
};

// Without `steps_per_day`, steps are taken to follow one another without pause.
Estimate Combine(const Model& model, const SsdPlan& plan, const CacheTraffic& traffic,
                 const StepCosts& costs, std::optional<double> steps_per_day);

// Times within this factor count as the same.
inline constexpr double kNearBest = 1.1;

// Of the estimates that fit in `memory_bytes`, the one with the least memory that comes near the
// best step time. Null if there is none.
const Estimate* Advised(std::span<const Estimate> estimates, int64_t memory_bytes);

}  // namespace recperf::bench
