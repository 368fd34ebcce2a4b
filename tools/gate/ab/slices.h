// Times one open benchmark in both processes of a pair, turn about.

#pragma once

#include <cstdint>
#include <optional>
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
  // Whether the calling threads share one CPU. Two CPUs of a virtual machine can differ by a tenth.
  bool pin = true;
};

// From the two `opened` messages, and the benchmark's share of starting and setting up.
SlicePlan PlanFor(const std::array<Message, 2>& opened, double overhead_seconds);

// Puts both calling threads on one random CPU, if the plan says so. We join them there while it
// lives, so that the CPU never idles between slices.
class SharedCpu {
 public:
  SharedCpu(Pair* pair, const SlicePlan& plan, std::mt19937_64& random);

 private:
  std::optional<ScopedPin> pin_;
};

struct PairResult {
  double log_ratio = 0;  // NEW ÷ BASE; not finite if a time was zero.
  double base_ns = 0;    // Per iteration.
};

// The ratio is the median over slices, or for blocks that of the totals. Throws Broken.
PairResult RunSlices(Pair* pair, const SlicePlan& plan, std::mt19937_64& random);

// NEW's self times less BASE's, summarised in the same way. REQUIRES: both record ranges.
SelfTimes GrowthOfRanges(Pair* pair, const SlicePlan& plan, std::mt19937_64& random);

}  // namespace recperf::lockstep
