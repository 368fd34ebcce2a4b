#include "lib/support/statistics.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace recperf::stats {
namespace {

namespace math = boost::math;

// By default Boost works in long double, which is several times slower.
using Student =
    math::students_t_distribution<double,
                                  math::policies::policy<math::policies::promote_double<false>>>;

}  // namespace

double Median(std::vector<double> values) {
  if (values.empty() || std::ranges::any_of(values, [](double v) { return std::isnan(v); })) {
    return NAN;
  }
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, upper);
  if (values.size() % 2 == 1) return *upper;
  return std::midpoint(*std::max_element(values.begin(), upper), *upper);
}

Summary Summarize(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, count < 2 ? NAN : std::sqrt(squares / (count - 1)), std::ssize(values)};
}

double StudentTail(double t, double degrees) {
  return math::cdf(math::complement(Student(degrees), t));
}

double StudentCritical(double tail, double degrees) {
  return math::quantile(math::complement(Student(degrees), tail));
}

}  // namespace recperf::stats
