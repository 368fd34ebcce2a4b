#include "tools/gate/stats/two_sample.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "lib/support/statistics.h"

namespace recperf::stats {
namespace {

constexpr double kTail = 0.025;
constexpr double kNormalCritical = 1.959963984540054;
// The orderings of this many samples can still be counted in 64 bits.
constexpr int64_t kMostExactSamples = 60;

// Element u is the chance that U <= u. The counts are the coefficients of the Gaussian binomial,
// the product over i of (1 - q^(m+i)) / (1 - q^i); wrapping arithmetic keeps them exact.
const std::vector<double>& ExactCdf(int64_t n, int64_t m) {
  thread_local std::map<std::pair<int64_t, int64_t>, std::vector<double>> cache;
  std::vector<double>& cdf = cache[{n, m}];
  if (!cdf.empty()) return cdf;
  std::vector<uint64_t> counts(n * m + 1);
  counts[0] = 1;
  for (int64_t i = 1; i <= n; ++i) {
    for (int64_t u = n * m; u >= m + i; --u) counts[u] -= counts[u - m - i];
    for (int64_t u = i; u <= n * m; ++u) counts[u] += counts[u - i];
  }
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  for (const uint64_t count : counts) {
    cdf.push_back(static_cast<double>(count) / static_cast<double>(counts.back()));
  }
  return cdf;
}

// Ties would shrink this; ignoring them errs towards "not significant".
double DeviationOfU(int64_t n, int64_t m) {
  return std::sqrt(static_cast<double>(n * m) * static_cast<double>(n + m + 1) / 12);
}

double TwoSidedP(int64_t lesser_u, int64_t n, int64_t m) {
  if (n + m <= kMostExactSamples) return std::min(1.0, 2 * ExactCdf(n, m)[lesser_u]);
  const double distance = static_cast<double>(n * m - 2 * lesser_u - 1) / 2;
  return std::min(1.0, std::erfc(distance / DeviationOfU(n, m) / std::numbers::sqrt2));
}

// How many of the pairwise ratios lie beyond each end of the interval; negative if none can.
int64_t RatiosInTail(int64_t n, int64_t m) {
  if (n + m <= kMostExactSamples) {
    const std::vector<double>& cdf = ExactCdf(n, m);
    return std::ranges::upper_bound(cdf, kTail) - cdf.begin() - 1;
  }
  return static_cast<int64_t>(
      std::floor(static_cast<double>(n * m - 1) / 2 - kNormalCritical * DeviationOfU(n, m)));
}

std::vector<double> SortedLogs(std::span<const double> samples) {
  std::vector<double> logs(samples.size());
  std::ranges::transform(samples, logs.begin(), [](double v) { return std::log(v); });
  std::ranges::sort(logs);
  return logs;
}

// The number of pairs with b - a > shift. REQUIRES: both are sorted.
int64_t PairsAbove(const std::vector<double>& a, const std::vector<double>& b, double shift) {
  int64_t pairs = 0;
  int64_t below = 0;
  for (const double value : b) {
    while (below < std::ssize(a) && value - a[below] > shift) ++below;
    pairs += below;
  }
  return pairs;
}

// The difference b - a that `rank` others exceed. Bisection spares listing all n × m of them.
double DifferenceFromTop(const std::vector<double>& a, const std::vector<double>& b, int64_t rank) {
  double low = b.front() - a.back();
  double high = b.back() - a.front();
  while (high - low > 1e-9) {
    const double middle = std::midpoint(low, high);
    (PairsAbove(a, b, middle) > rank ? low : high) = middle;
  }
  return high;
}

struct Difference {
  double p = 1;
  std::optional<double> margin;
};

Difference WelchDifference(const Summary& a, const Summary& b) {
  const auto n = static_cast<double>(a.count);
  const auto m = static_cast<double>(b.count);
  const double first = a.stddev * a.stddev / n;
  const double second = b.stddev * b.stddev / m;
  const double variance = first + second;
  if (n < 2 || m < 2 || !std::isfinite(variance)) return {};
  if (variance == 0) return {a.mean == b.mean ? 1.0 : 0.0, 0.0};
  const double share = first / variance;
  const double degrees = 1 / (share * share / (n - 1) + (1 - share) * (1 - share) / (m - 1));
  const double error = std::sqrt(variance);
  return {2 * StudentTail(std::abs(b.mean - a.mean) / error, degrees),
          StudentCritical(kTail, degrees) * error};
}

std::optional<Interval> RatioInterval(double log_ratio, std::optional<double> margin) {
  if (!margin) return std::nullopt;
  return Interval{std::exp(log_ratio - *margin), std::exp(log_ratio + *margin)};
}

}  // namespace

RatioTest MannWhitney(std::span<const double> first, std::span<const double> second) {
  const std::vector<double> a = SortedLogs(first);
  const std::vector<double> b = SortedLogs(second);
  const int64_t n = std::ssize(a);
  const int64_t m = std::ssize(b);
  // A tie counts a half, and U is rounded towards the middle.
  const int64_t lead = std::abs(PairsAbove(a, b, 0) - PairsAbove(b, a, 0));
  RatioTest test{.p = TwoSidedP((n * m - lead + 1) / 2, n, m)};
  if (const int64_t rank = RatiosInTail(n, m); rank >= 0) {
    test.ratio = {std::exp(-DifferenceFromTop(b, a, rank)),
                  std::exp(DifferenceFromTop(a, b, rank))};
  }
  return test;
}

double LeastMannWhitneyP(int64_t first_count, int64_t second_count) {
  return TwoSidedP(0, first_count, second_count);
}

RatioTest Welch(const Summary& first, const Summary& second) {
  const auto of_log = [](const Summary& s) {
    return Summary{std::log(s.mean), s.stddev / s.mean, s.count};
  };
  const Summary a = of_log(first);
  const Summary b = of_log(second);
  return {WelchDifference(first, second).p,
          RatioInterval(b.mean - a.mean, WelchDifference(a, b).margin)};
}

RatioTest WelchOfLogs(std::span<const double> first, std::span<const double> second) {
  const Summary a = Summarize(SortedLogs(first));
  const Summary b = Summarize(SortedLogs(second));
  const Difference difference = WelchDifference(a, b);
  return {difference.p, RatioInterval(b.mean - a.mean, difference.margin)};
}

std::vector<double> HolmAdjust(std::span<const double> p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return p_values[i]; });
  std::vector<double> adjusted(order.size());
  double highest = 0;
  for (size_t rank = 0; rank < order.size(); ++rank) {
    highest = std::max(highest, p_values[order[rank]] * static_cast<double>(order.size() - rank));
    adjusted[order[rank]] = std::min(1.0, highest);
  }
  return adjusted;
}

}  // namespace recperf::stats
