#include "tools/gate/stats/sequential.h"

#include <algorithm>
#include <cmath>

#include "lib/support/statistics.h"

namespace recperf::stats {
namespace {

constexpr double kFinalShare = 1.0 / 3;

}  // namespace

double Look::Margin(double error) const {
  const auto count = static_cast<double>(summary.count);
  return StudentCritical(error * share, count - 1) * summary.stddev / std::sqrt(count);
}

std::optional<Look> EarlyLook(std::span<const double> samples) {
  int64_t count = kLeastSamples;
  double number = 0;
  for (; count < std::ssize(samples); ++number) count += std::max<int64_t>(1, (count + 2) / 4);
  if (count != std::ssize(samples)) return std::nullopt;
  return Look{Summarize(samples), (1 - kFinalShare) * 4 / ((number + 4) * (number + 5))};
}

std::optional<Look> FinalLook(std::span<const double> samples) {
  if (std::ssize(samples) < kLeastSamples) return std::nullopt;
  return Look{Summarize(samples), kFinalShare};
}

}  // namespace recperf::stats
