#include "tools/gate/ab/slices.h"

#include <algorithm>
#include <cmath>

#include "lib/support/statistics.h"

namespace recperf::lockstep {
namespace {

using process::Clock;

// Short enough that both sides meet the same load, long enough to drown the hand-over. Slices grow
// to the aim whenever they fall below the least.
constexpr double kAimSeconds = 0.8e-3;
constexpr double kLeastSeconds = 0.5e-3;
// A slice longer than this hardly feels what ran before it.
constexpr double kLongSeconds = 5e-3;
constexpr int64_t kMostIterations = 1 << 24;
constexpr size_t kLeastRatios = 8;
// How much longer than planned a pair may be timed while the machine is noisy.
constexpr double kMostOvertime = 3;

int Coin(std::mt19937_64& random) { return static_cast<int>(random() % 2); }

// Both sides always get the same count, so that slices compare like with like.
class Turns {
 public:
  Turns(Pair* pair, const SlicePlan& plan)
      : pair_(pair), plan_(plan), iterations_(std::max<int64_t>(1, plan.block)) {}

  // Runs one slice, and returns the seconds of an iteration.
  double Slice(int side) {
    if (plan_.freeze) {
      pair_->SetPaused(1 - side, true);
      pair_->SetPaused(side, false);
    }
    // Untimed iterations refill the caches, and wake the threads, that the other side took over.
    const int64_t warm = plan_.block > 0 || iterations_ == 1 ? 0 : (iterations_ + 7) / 8;
    const auto count = static_cast<double>(iterations_);
    Message request{"run", {{"side", plan_.baseline ? "baseline" : "ours"}}};
    request.Set("warm", static_cast<double>(warm)).Set("n", count);
    const Clock::time_point start = Clock::now();
    const double seconds = pair_->Ask(side, request, "time").Number("seconds");
    wall_seconds_[side] = process::SecondsSince(start);
    return seconds / count;
  }

  // Lengthens the slices if the last ones were too short, and says whether it did. It goes by the
  // wall clock, which also covers what a benchmark leaves untimed.
  bool Grow() {
    const double seconds = std::ranges::max(wall_seconds_);
    if (plan_.block > 0 || seconds >= kLeastSeconds || iterations_ >= kMostIterations) return false;
    iterations_ = std::llround(static_cast<double>(iterations_) * kAimSeconds / seconds);
    return true;
  }

  bool Long() const {
    return plan_.block > 0 || (iterations_ == 1 && std::ranges::min(wall_seconds_) > kLongSeconds);
  }

 private:
  Pair* pair_;
  const SlicePlan& plan_;
  int64_t iterations_;
  std::array<double, 2> wall_seconds_{};  // Of each side's last slice.
};

// Of the median, from the quartiles. Each slice is in two ratios, so half of them count.
double StandardError(std::vector<double> log_ratios) {
  if (std::ranges::any_of(log_ratios, [](double v) { return !std::isfinite(v); })) return 0;
  std::ranges::sort(log_ratios);
  const size_t count = log_ratios.size();
  const double quartiles = log_ratios[3 * count / 4] - log_ratios[count / 4];
  return 0.93 * quartiles / std::sqrt(static_cast<double>(count) / 2);
}

// A side that follows itself finds warmer caches. So each round draws its leader at random and
// then alternates, its first slice is not counted, and every two neighbours give a ratio.
PairResult RunShortSlices(Turns* turns, const SlicePlan& plan, std::mt19937_64& random) {
  constexpr int kSlicesPerRound = 8;
  std::vector<double> log_ratios;
  std::vector<double> base_seconds;
  const Clock::time_point start = Clock::now();
  const auto enough = [&] {
    const double used = process::SecondsSince(start) / plan.seconds;
    if (used < 1 || log_ratios.size() < kLeastRatios) return false;
    return used > kMostOvertime || StandardError(log_ratios) <= plan.precision;
  };
  while (!enough()) {
    std::array<double, 2> seconds{};
    for (int i = 0, side = Coin(random); i < kSlicesPerRound; ++i, side = 1 - side) {
      seconds[side] = turns->Slice(side);
      if (i < 2) continue;
      log_ratios.push_back(std::log(seconds[kNew] / seconds[kBase]));
      base_seconds.push_back(seconds[kBase]);
    }
    turns->Grow();  // The first rounds may have been slow.
  }
  return {stats::Median(log_ratios), 1e9 * stats::Median(base_seconds)};
}

// Each round is ABBA or BAAB, which cancels a steady drift.
PairResult RunLongSlices(Turns* turns, const SlicePlan& plan, std::mt19937_64& random) {
  std::vector<double> log_ratios;
  std::array<std::vector<double>, 2> times;
  const process::Deadline enough = process::After(plan.seconds);
  do {
    const int leader = Coin(random);
    for (const int first : {leader, 1 - leader}) {
      for (const int side : {first, 1 - first}) times[side].push_back(turns->Slice(side));
      log_ratios.push_back(std::log(times[kNew].back() / times[kBase].back()));
    }
  } while (Clock::now() < enough);
  if (plan.block == 0) return {stats::Median(log_ratios), 1e9 * stats::Median(times[kBase])};
  const double base = stats::Summarize(times[kBase]).mean;
  return {std::log(stats::Summarize(times[kNew]).mean / base), 1e9 * base};
}

}  // namespace

PairResult RunSlices(Pair* pair, const SlicePlan& plan, std::mt19937_64& random) {
  Turns turns(pair, plan);
  do {
    const int first = Coin(random);
    for (const int side : {first, 1 - first}) turns.Slice(side);  // Warms up.
  } while (turns.Grow());
  const PairResult result = (turns.Long() ? RunLongSlices : RunShortSlices)(&turns, plan, random);
  if (plan.freeze) {
    for (const int side : kSides) pair->SetPaused(side, false);
  }
  return result;
}

}  // namespace recperf::lockstep
