#include "bench/workload/id_generator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "bench/workload/random.h"
#include "bench/workload/reuse_plan.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// Keys the map from popularity rank to id, which no seed may change.
constexpr uint64_t kScatterKey = 1;

uint64_t CheckedRows(int64_t rows) {
  if (rows < 1) throw InputError(StrFormat("a table needs at least one row, not {}", rows));
  return static_cast<uint64_t>(rows);
}

// Finds which of a list of adjoining intervals holds a point, in about one step.
class IntervalIndex {
 public:
  // REQUIRES: `ends` does not descend, and its last value is positive.
  explicit IntervalIndex(std::vector<uint64_t> ends)
      : ends_(std::move(ends)),
        shift_(std::max(0, static_cast<int>(std::bit_width(ends_.back())) - kGuideBits)) {
    for (uint64_t point = 0; point < ends_.back(); point += uint64_t{1} << shift_) {
      guide_.push_back(
          static_cast<uint32_t>(std::ranges::upper_bound(ends_, point) - ends_.begin()));
    }
  }

  // REQUIRES: point < the last end.
  size_t Find(uint64_t point) const {
    size_t index = guide_[point >> shift_];
    while (ends_[index] <= point) ++index;
    return index;
  }

 private:
  static constexpr int kGuideBits = 12;

  std::vector<uint64_t> ends_;
  int shift_;
  std::vector<uint32_t> guide_;
};

class UniformIds final : public IdGenerator {
 public:
  UniformIds(uint64_t rows, uint64_t seed) : rows_(rows), random_(seed) {}

  void Fill(std::span<int64_t> ids) override {
    Random random = random_;  // A local cannot alias `ids`, so it stays in a register.
    for (int64_t& id : ids) id = static_cast<int64_t>(random.Below(rows_));
    random_ = random;
  }

 private:
  uint64_t rows_;
  Random random_;
};

// Rejection sampling under a staircase whose steps widen by 1/32 each. Ranks are drawn as integers,
// so all 2^63 can occur, and a last-bit difference in pow() changes one draw in about 10^13.
class ZipfIds final : public IdGenerator {
 public:
  // With `one_in` above 0, it gives a sample.
  ZipfIds(uint64_t rows, const ZipfLaw& law, uint64_t one_in, uint64_t seed)
      : alpha_(law.alpha),
        one_in_(one_in),
        heavy_ends_(HeavyEnds(rows, law)),
        shift_(law.offset - 1 + static_cast<double>(heavy_ends_.size())),
        steps_(MakeSteps(rows - heavy_ends_.size())),
        index_(Ends(steps_)),
        scatter_(rows, kScatterKey),
        random_(seed) {}

  void Fill(std::span<int64_t> ids) override {
    Random random = random_;
    for (int64_t& id : ids) id = static_cast<int64_t>(Draw(random));
    random_ = random;
    for (int64_t& id : ids) id = static_cast<int64_t>(one_in_ > 0 ? id / one_in_ : scatter_(id));
  }

 private:
  static constexpr int kPointBits = 62;

  struct Step {
    uint64_t first_rank;
    uint64_t width;
    double area;
    double always_accepted;  // The last rank's probability over the first's.
  };

  // At least one row is left for the rest.
  static std::vector<double> HeavyEnds(uint64_t rows, const ZipfLaw& law) {
    std::vector<double> ends = law.heavy_hitters;
    ends.resize(std::min<uint64_t>(ends.size(), rows - 1));
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    return ends;
  }

  double Falloff(uint64_t from, uint64_t to) const {
    // A tiny offset is lost in the shift.
    const auto place = [this](uint64_t rank) {
      return std::max(static_cast<double>(rank) + shift_, 0x1p-53);
    };
    return std::pow(place(from) / place(to), alpha_);
  }

  std::vector<Step> MakeSteps(uint64_t rows) const {
    std::vector<Step> steps;
    for (uint64_t first = 1; first <= rows; first += steps.back().width) {
      const uint64_t width = std::clamp<uint64_t>(first / 32, 1, rows - first + 1);
      steps.push_back({first, width, static_cast<double>(width) * Falloff(1, first),
                       Falloff(first, first + width - 1)});
    }
    return steps;
  }

  static std::vector<uint64_t> Ends(const std::vector<Step>& steps) {
    double total = 0;
    for (const Step& step : steps) total += step.area;
    std::vector<uint64_t> ends;
    ends.reserve(steps.size());
    double sum = 0;
    for (const Step& step : steps) {
      sum += step.area;
      ends.push_back(static_cast<uint64_t>(std::ldexp(sum / total, kPointBits)));
    }
    return ends;
  }

  uint64_t DrawRank(Random& random) const {
    while (true) {
      const Step& step = steps_[index_.Find(random.Next() >> (64 - kPointBits))];
      const uint64_t rank = step.first_rank + random.Below(step.width);
      const double height = random.Fraction();
      if (height < step.always_accepted || height < Falloff(step.first_rank, rank)) {
        return rank;
      }
    }
  }

  // A rank from 0.
  uint64_t Draw(Random& random) const {
    if (!heavy_ends_.empty()) {
      const auto heavy = std::ranges::upper_bound(heavy_ends_, random.Fraction());
      if (heavy != heavy_ends_.end()) return heavy - heavy_ends_.begin();
    }
    return heavy_ends_.size() + DrawRank(random) - 1;
  }

  double alpha_;
  uint64_t one_in_;
  std::vector<double> heavy_ends_;  // their probabilities, added up
  double shift_;                    // from a rank among the rest to its place in the law
  std::vector<Step> steps_;
  IntervalIndex index_;
  Permutation scatter_;
  Random random_;
};

// A window is the plan's ids laid out by rank, each as often as its count, read in permuted order.
class ReuseIds final : public IdGenerator {
 public:
  ReuseIds(uint64_t rows, ReusePlan plan, uint64_t seed)
      : plan_(std::move(plan)),
        index_(Ends(plan_)),
        cold_rows_(std::max<uint64_t>(rows - plan_.repeated_ids, 1)),
        scatter_(rows, kScatterKey),
        random_(seed),
        order_(plan_.window, random_.Next()),
        first_cold_(random_.Below(cold_rows_)) {}

  void Fill(std::span<int64_t> ids) override {
    for (int64_t& id : ids) {
      if (position_ == plan_.window) StartWindow();
      const uint64_t slot = order_(position_++);
      const ReuseGroup& group = plan_.groups[index_.Find(slot)];
      const auto member = static_cast<uint32_t>(slot - group.first_slot) / group.count;
      id = static_cast<int64_t>(group.count > 1
                                    ? group.first_rank + member
                                    : plan_.repeated_ids + (first_cold_ + member) % cold_rows_);
    }
    for (int64_t& id : ids) id = static_cast<int64_t>(scatter_(id));
  }

 private:
  static std::vector<uint64_t> Ends(const ReusePlan& plan) {
    std::vector<uint64_t> ends;
    ends.reserve(plan.groups.size());
    for (const ReuseGroup& group : plan.groups) {
      ends.push_back(group.first_slot + group.ids * group.count);
    }
    return ends;
  }

  void StartWindow() {
    position_ = 0;
    order_ = Permutation(plan_.window, random_.Next());
    first_cold_ = (first_cold_ + plan_.distinct_ids - plan_.repeated_ids) % cold_rows_;
  }

  ReusePlan plan_;
  IntervalIndex index_;
  uint64_t cold_rows_;
  Permutation scatter_;
  Random random_;
  Permutation order_;
  uint64_t first_cold_;
  uint64_t position_ = 0;
};

}  // namespace

std::unique_ptr<IdGenerator> MakeUniformIds(int64_t rows, uint64_t seed) {
  return std::make_unique<UniformIds>(CheckedRows(rows), seed);
}

std::unique_ptr<IdGenerator> MakeZipfIds(int64_t rows, double alpha, uint64_t seed) {
  return MakeZipfIds(rows, ZipfLaw{alpha}, seed);
}

std::unique_ptr<IdGenerator> MakeZipfIds(int64_t rows, const ZipfLaw& law, uint64_t seed) {
  return MakeZipfSample(rows, law, /*one_in=*/0, seed);
}

std::unique_ptr<IdGenerator> MakeZipfSample(int64_t rows, const ZipfLaw& law, int64_t one_in,
                                            uint64_t seed) {
  if (!std::isfinite(law.alpha) || law.alpha <= 0) {
    throw InputError(StrFormat("the Zipf exponent must be a number above 0, not {}", law.alpha));
  }
  return std::make_unique<ZipfIds>(CheckedRows(rows), law, one_in, seed);
}

std::unique_ptr<IdGenerator> MakeReuseIds(int64_t rows, const ReuseHistogram& histogram,
                                          uint64_t seed) {
  const uint64_t size = CheckedRows(rows);
  return std::make_unique<ReuseIds>(size, PlanReuse(histogram, kReuseWindow, size), seed);
}

}  // namespace recperf::bench
