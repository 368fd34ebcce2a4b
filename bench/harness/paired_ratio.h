// The ratio of two sides' times that were taken in pairs, with its 95% interval.

#pragma once

#include <optional>
#include <span>

#include "lib/support/statistics.h"

namespace recperf::stats {

struct Ratio {
  double estimate = 0;
  std::optional<Interval> interval;  // Holds the estimate. One pair gives none.
};

// REQUIRES, for both: as many numerators as denominators, and at least one.

// The median of the pairs' ratios. From six pairs on, its interval is that of the sign test, which
// assumes nothing about their distribution. With fewer it is a t interval on their logarithms.
Ratio MedianRatio(std::span<const double> numerators, std::span<const double> denominators);

// The ratio of the sums, in which a rare long time counts in full. Its interval is a t interval on
// the logarithm, by the delta method.
Ratio RatioOfTotals(std::span<const double> numerators, std::span<const double> denominators);

}  // namespace recperf::stats
