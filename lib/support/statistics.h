// Summaries of samples, and Student's t distribution.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace recperf::stats {

struct Interval {
  double low = 0;
  double high = 0;
};

struct Summary {
  double mean = 0;
  double stddev = 0;  // Of the sample, with count - 1 degrees of freedom.
  int64_t count = 0;
};

// NaN if there are no values, or if any is NaN.
double Median(std::vector<double> values);

// The mean is NaN without values, and the deviation with fewer than two.
Summary Summarize(std::span<const double> values);

// The chance of a value above `t`. REQUIRES: degrees > 0, and `t` is not NaN.
double StudentTail(double t, double degrees);

// The value that is exceeded with chance `tail`. REQUIRES: degrees > 0 and 0 < tail < 1.
double StudentCritical(double tail, double degrees);

}  // namespace recperf::stats
