// Tests of whether two independent groups of positive measurements differ by some factor.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lib/support/statistics.h"

namespace recperf::stats {

struct RatioTest {
  double p = 1;                   // Two-sided.
  std::optional<Interval> ratio;  // 95% interval of second ÷ first; none if there are too few.
};

// Mann-Whitney's U test, exact up to 60 samples in all, with the interval that inverts it.
// REQUIRES: neither group is empty, and all samples are positive and finite.
RatioTest MannWhitney(std::span<const double> first, std::span<const double> second);

// The least p that MannWhitney can give for groups of these sizes.
double LeastMannWhitneyP(int64_t first_count, int64_t second_count);

// Welch's t test of the means; the interval is by the delta method on their logarithms.
// REQUIRES: the means are positive and finite.
RatioTest Welch(const Summary& first, const Summary& second);

// Welch's t test of the samples' logarithms. REQUIRES: as for MannWhitney.
RatioTest WelchOfLogs(std::span<const double> first, std::span<const double> second);

// Holm's adjusted p values, in the order given. Rejecting where they are at most alpha keeps the
// chance of any false rejection within alpha.
std::vector<double> HolmAdjust(std::span<const double> p_values);

}  // namespace recperf::stats
