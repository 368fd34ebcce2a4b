// Binary segmentation of the logarithms proposes too many cuts. The weakest is then dropped until
// every one passes a t test, corrected for all the places where it could have been.

#include "tools/report_page/steps.h"

#include <algorithm>
#include <cmath>

#include "lib/support/statistics.h"

namespace recperf::report {
namespace {

// Strict, as a page holds many benchmarks and the cuts are chosen by looking at the data.
constexpr double kAlpha = 0.001;
constexpr size_t kMostSteps = 24;

class Segments {
 public:
  explicit Segments(std::span<const double> values) : values_(values), bounds_{0, values.size()} {
    sums_.push_back(0);
    for (const double value : values) sums_.push_back(sums_.back() + std::log(value / values[0]));
  }

  // Makes the cut that explains most, if any is possible.
  void Cut() {
    size_t best = 0;
    double best_contrast = 0;
    for (size_t i = 1; i < bounds_.size(); ++i) {
      const size_t shortest_right = bounds_[i] == values_.size() ? 1 : 2;
      for (size_t cut = bounds_[i - 1] + 2; cut + shortest_right <= bounds_[i]; ++cut) {
        const double contrast = Contrast(bounds_[i - 1], cut, bounds_[i]);
        if (contrast <= best_contrast) continue;
        best = cut;
        best_contrast = contrast;
      }
    }
    if (best > 0) bounds_.insert(std::ranges::upper_bound(bounds_, best), best);
  }

  // Drops the weakest cut that is insignificant or small. Returns whether there was one.
  bool DropWeakest(double threshold) {
    if (bounds_.size() == 2) return false;
    const auto size = static_cast<double>(values_.size());
    const double degrees = size - static_cast<double>(bounds_.size() - 1);
    const double needed =
        stats::StudentCritical(kAlpha / size, degrees) * std::sqrt(Scatter() / degrees);
    size_t weakest = 0;
    double least = HUGE_VAL;
    for (size_t i = 1; i + 1 < bounds_.size(); ++i) {
      const double contrast = Contrast(bounds_[i - 1], bounds_[i], bounds_[i + 1]);
      if ((contrast > needed && std::abs(ChangeAt(i)) > threshold) || contrast >= least) continue;
      weakest = i;
      least = contrast;
    }
    if (weakest > 0) bounds_.erase(bounds_.begin() + static_cast<ptrdiff_t>(weakest));
    return weakest > 0;
  }

  std::vector<Step> Steps() const {
    std::vector<Step> steps;
    for (size_t i = 1; i + 1 < bounds_.size(); ++i) steps.push_back({bounds_[i], ChangeAt(i)});
    return steps;
  }

 private:
  double Mean(size_t begin, size_t end) const {
    return (sums_[end] - sums_[begin]) / static_cast<double>(end - begin);
  }

  // The difference of the two means, scaled to have the deviation of a single value.
  double Contrast(size_t begin, size_t cut, size_t end) const {
    return std::abs(Mean(begin, cut) - Mean(cut, end)) /
           std::sqrt(1 / static_cast<double>(cut - begin) + 1 / static_cast<double>(end - cut));
  }

  // The sum of squares around the levels.
  double Scatter() const {
    double sum = 0;
    for (size_t i = 1; i < bounds_.size(); ++i) {
      const double mean = Mean(bounds_[i - 1], bounds_[i]);
      for (size_t at = bounds_[i - 1]; at < bounds_[i]; ++at) {
        sum += std::pow(Mean(at, at + 1) - mean, 2);
      }
    }
    return sum;
  }

  double ChangeAt(size_t i) const {
    const auto median = [this](size_t begin, size_t end) {
      return stats::Median({values_.data() + begin, values_.data() + end});
    };
    return median(bounds_[i], bounds_[i + 1]) / median(bounds_[i - 1], bounds_[i]) - 1;
  }

  std::span<const double> values_;
  std::vector<double> sums_;    // Running sums of the logarithms.
  std::vector<size_t> bounds_;  // Where each level starts, and the end.
};

}  // namespace

std::vector<Step> FindSteps(std::span<const double> values, double threshold) {
  Segments segments(values);
  for (size_t i = 0; i < std::min(values.size() / 4, kMostSteps); ++i) segments.Cut();
  while (segments.DropWeakest(threshold)) {
  }
  return segments.Steps();
}

}  // namespace recperf::report
