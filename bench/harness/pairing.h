// Times the sides of a benchmark against each other.
//
// Times on a shared machine drift by tens of percent within seconds. So a round runs one slice of
// about 1 ms for each side, in random order, and sides are compared only within a round.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "bench/harness/paired_ratio.h"
#include "bench/harness/row.h"

namespace recperf::bench {

// Prepares and times one slice, inside an NVTX range named after its side. Returns its seconds.
double TimeSlice(Row& row, Side side, int64_t iterations);

// Warms a side up and returns the iterations that make one slice of it.
int64_t CalibrateSlice(Row& row, Side side);

// Ours, and the other sides that the benchmark has if `baselines` is set.
std::vector<Side> SidesOf(const RowInfo& info, bool baselines);

class Pairing {
 public:
  // Calibrates each of `sides`. The benchmark must outlive this object.
  Pairing(Row& row, std::vector<Side> sides, uint64_t seed);

  int64_t slice(Side side) const { return slices_[Index(side)]; }
  // That side's iterations in a round in which our side runs `ours`, which may be short of a slice.
  int64_t Part(Side side, int64_t ours) const {
    return std::max<int64_t>(1, slice(side) * ours / slice(Side::kOurs));
  }

  // The sides in a fresh random order. A round is one Run for each of them.
  const std::vector<Side>& StartRound();
  // Returns the slice's seconds.
  double Run(Side side, int64_t iterations);

  // That side's time per iteration over ours, if both have run: the median over rounds, or the
  // ratio of the totals for a benchmark with background work.
  std::optional<double> Ratio(Side side) const;

  // Ends a round in which our side ran `ours` iterations with the benchmark's untuned baseline, if
  // that is another than its baseline.
  void RunDefaults(int64_t ours);

  // `speedup` with its interval, `speedup_over_defaults` and `of_ceiling`, as far as the benchmark
  // has those sides.
  Counters Ratios() const;

  int64_t rounds() const { return std::ssize(seconds_[Index(Side::kOurs)]); }
  void ForgetRounds() { seconds_ = {}; }

 private:
  static constexpr size_t kDefaults = 3;
  static size_t Index(Side side) { return static_cast<size_t>(side); }

  std::optional<stats::Ratio> RatioOf(size_t index) const;

  Row& row_;
  bool in_blocks_;
  std::vector<Side> sides_;
  std::mt19937_64 random_;
  std::array<int64_t, 4> slices_{};
  std::array<std::vector<double>, 4> seconds_;  // per iteration, one entry a round
};

}  // namespace recperf::bench
