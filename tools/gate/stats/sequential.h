// Bounds on a mean that stay valid however often they are looked at, so that sampling may stop as
// soon as they settle a question. Samples are taken to be independent and roughly normal.
//
// Each look is a one-sided t bound that spends a share of the error. Two thirds go to early looks,
// at the counts 3, 4, 5, 6, 8, 10, 13, 16 ..., each a quarter above the last: look j, from 0, gets
// 4 / ((j + 4)(j + 5)) of that, which sums to one. The last third is kept for one final look.

#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lib/support/statistics.h"

namespace recperf::stats {

inline constexpr int64_t kLeastSamples = 3;

struct Look {
  Summary summary;
  double share = 0;  // Of the error.

  // The chance that the true mean is beyond this margin on a given side, at any look at all, is at
  // most `error`.
  double Margin(double error) const;
};

// Nothing unless there is an early look at exactly this many samples.
std::optional<Look> EarlyLook(std::span<const double> samples);

// Nothing if the samples are too few. REQUIRES: sampling has ended for good, for a reason that does
// not depend on the samples, such as a time limit.
std::optional<Look> FinalLook(std::span<const double> samples);

}  // namespace recperf::stats
