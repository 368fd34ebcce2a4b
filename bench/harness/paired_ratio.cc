#include "bench/harness/paired_ratio.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

#include "lib/support/statistics.h"

namespace recperf::stats {
namespace {

constexpr double kTail = 0.025;

// The largest k for which the k-th smallest of n values lies above their distribution's median with
// a chance of at most kTail; 0 if there is none.
size_t RankOfLowerBound(size_t n) {
  size_t rank = 0;
  // As a logarithm, because 2^-n underflows.
  double log_chance = -static_cast<double>(n) * std::numbers::ln2;
  double below = std::exp(log_chance);
  while (below <= kTail) {
    log_chance += std::log(static_cast<double>(n - rank) / static_cast<double>(rank + 1));
    below += std::exp(log_chance);
    ++rank;
  }
  return rank;
}

// Around `centre`, whose logarithm varies as the mean of `values` does.
std::optional<Interval> LogInterval(double centre, std::span<const double> values) {
  if (values.size() < 2) return std::nullopt;
  const auto count = static_cast<double>(values.size());
  const double factor =
      std::exp(StudentCritical(kTail, count - 1) * Summarize(values).stddev / std::sqrt(count));
  return Interval{centre / factor, centre * factor};
}

}  // namespace

Ratio MedianRatio(std::span<const double> numerators, std::span<const double> denominators) {
  std::vector<double> ratios(numerators.size());
  std::ranges::transform(numerators, denominators, ratios.begin(), std::divides<>());
  const double median = Median(ratios);
  if (std::isnan(median)) return {median};
  if (const size_t rank = RankOfLowerBound(ratios.size()); rank > 0) {
    std::ranges::sort(ratios);
    return {median, Interval{ratios[rank - 1], ratios[ratios.size() - rank]}};
  }
  for (double& ratio : ratios) ratio = std::log(ratio);
  Ratio result{median, LogInterval(std::exp(Summarize(ratios).mean), ratios)};
  if (auto& interval = result.interval) {
    interval = Interval{std::min(interval->low, median), std::max(interval->high, median)};
  }
  return result;
}

Ratio RatioOfTotals(std::span<const double> numerators, std::span<const double> denominators) {
  const double above = Summarize(numerators).mean;
  const double below = Summarize(denominators).mean;
  std::vector<double> residuals(numerators.size());
  std::ranges::transform(numerators, denominators, residuals.begin(),
                         [=](double a, double b) { return a / above - b / below; });
  return {above / below, LogInterval(above / below, residuals)};
}

}  // namespace recperf::stats
