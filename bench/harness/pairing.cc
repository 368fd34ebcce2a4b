#include "bench/harness/pairing.h"

#include <algorithm>
#include <cmath>

#include "lib/core/nvtx.h"

namespace recperf::bench {

double TimeSlice(Row& row, Side side, int64_t iterations) {
  static const RangeName kNames[] = {RangeName("ours"), RangeName("baseline"),
                                     RangeName("ceiling")};
  row.Prepare(side, iterations);
  const ScopedRange range(kNames[static_cast<size_t>(side)], iterations);
  return row.Time(side, iterations);
}

int64_t CalibrateSlice(Row& row, Side side) {
  constexpr double kSliceSeconds = 1e-3;
  constexpr int64_t kMostIterations = 1 << 24;
  if (const int64_t block = row.Info().block; block > 0) return block;

  TimeSlice(row, side, 1);
  if (row.Info().samples > 0)
    return std::clamp<int64_t>(std::llround(kSliceSeconds / TimeSlice(row, side, 1)), 1, 10);
  int64_t iterations = 1;
  for (;;) {
    // The shorter of two, so that one interruption does not leave the slices too short.
    double seconds = TimeSlice(row, side, iterations);
    if (seconds < 20 * kSliceSeconds) seconds = std::min(seconds, TimeSlice(row, side, iterations));
    if (seconds >= kSliceSeconds / 4) {
      return std::max<int64_t>(
          1, std::llround(static_cast<double>(iterations) * kSliceSeconds / seconds));
    }
    if (iterations >= kMostIterations) return iterations;
    iterations *= 4;
  }
}

std::vector<Side> SidesOf(const RowInfo& info, bool baselines) {
  std::vector<Side> sides{Side::kOurs};
  if (baselines && !info.baseline.empty()) sides.push_back(Side::kBaseline);
  if (baselines && !info.ceiling.empty()) sides.push_back(Side::kCeiling);
  return sides;
}

Pairing::Pairing(Row& row, std::vector<Side> sides, uint64_t seed)
    : row_(row), in_blocks_(row.Info().block > 0), sides_(std::move(sides)), random_(seed) {
  for (const Side side : sides_) slices_[Index(side)] = CalibrateSlice(row, side);
}

const std::vector<Side>& Pairing::StartRound() {
  std::ranges::shuffle(sides_, random_);
  return sides_;
}

double Pairing::Run(Side side, int64_t iterations) {
  const double seconds = TimeSlice(row_, side, iterations);
  seconds_[Index(side)].push_back(seconds / static_cast<double>(iterations));
  return seconds;
}

void Pairing::RunDefaults(int64_t ours) {
  if (slice(Side::kBaseline) == 0) return;
  // The defaults are no faster than the baseline, so its slice is long enough for them.
  const int64_t iterations = Part(Side::kBaseline, ours);
  if (const std::optional<double> seconds = row_.TimeDefaults(iterations)) {
    seconds_[kDefaults].push_back(*seconds / static_cast<double>(iterations));
  }
}

std::optional<stats::Ratio> Pairing::RatioOf(size_t index) const {
  const std::vector<double>& ours = seconds_[Index(Side::kOurs)];
  const std::vector<double>& theirs = seconds_[index];
  if (ours.empty() || theirs.size() != ours.size()) return std::nullopt;
  return (in_blocks_ ? stats::RatioOfTotals : stats::MedianRatio)(theirs, ours);
}

std::optional<double> Pairing::Ratio(Side side) const {
  const std::optional<stats::Ratio> ratio = RatioOf(Index(side));
  return ratio ? std::optional(ratio->estimate) : std::nullopt;
}

Counters Pairing::Ratios() const {
  Counters counters;
  if (const auto share = Ratio(Side::kCeiling)) counters["of_ceiling"] = *share;
  const std::optional<stats::Ratio> tuned = RatioOf(Index(Side::kBaseline));
  if (!tuned || row_.Info().baseline == kNothingToDo) return counters;
  const stats::Ratio untuned = RatioOf(kDefaults).value_or(*tuned);
  if (!row_.Info().defaults.empty()) counters["speedup_over_defaults"] = untuned.estimate;
  // A short trial can choose wrongly, and that must not flatter us.
  const stats::Ratio& speedup = untuned.estimate < tuned->estimate ? untuned : *tuned;
  counters["speedup"] = speedup.estimate;
  if (speedup.interval) {
    counters["speedup_low"] = speedup.interval->low;
    counters["speedup_high"] = speedup.interval->high;
  }
  return counters;
}

}  // namespace recperf::bench
