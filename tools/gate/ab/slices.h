// Times one open benchmark in both processes of a pair, turn about.

#pragma once

#include <cstdint>
#include <random>

#include "tools/gate/ab/pair.h"

namespace recperf::lockstep {

struct SlicePlan {
  bool baseline = false;  // Time the benchmark's baseline side instead of ours.
  double seconds = 0.1;   // For all slices of both processes, roughly.
  // Timing runs over, within limits, until the standard error of the log ratio is this small.
  double precision = 0.01;
  // For a benchmark with background work, the iterations of a drained block; otherwise 0.
  int64_t block = 0;
  // Whether to freeze the process that waits, whose idle threads might spin.
  bool freeze = false;
};

struct PairResult {
  double log_ratio = 0;  // NEW ÷ BASE; not finite if a time was zero.
  double base_ns = 0;    // Per iteration.
};

// The ratio is the median over slices, or for blocks that of the totals. Throws Broken.
PairResult RunSlices(Pair* pair, const SlicePlan& plan, std::mt19937_64& random);

}  // namespace recperf::lockstep
