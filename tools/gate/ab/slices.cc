#include "tools/gate/ab/slices.h"

#include <algorithm>
#include <cmath>

#include "lib/core/text.h"
#include "lib/support/statistics.h"

namespace recperf::lockstep {
namespace {

using process::Clock;

// Short enough that both sides meet the same load, long enough to drown the hand-over. Slices grow
// to the aim whenever they fall below the least.
constexpr double kAimSeconds = 0.8e-3;
constexpr double kLeastSeconds = 0.5e-3;
// A slice longer than this hardly feels what ran before it. A Python step of 8 ms still does.
constexpr double kLongSeconds = 40e-3;
constexpr int64_t kMostIterations = 1 << 24;
constexpr size_t kLeastRatios = 8;
// How much longer than planned a pair may be timed while the machine is noisy.
constexpr double kMostOvertime = 3;

// Pairs differ more than slices do, so a benchmark is timed for only half as long as its share of
// starting and setting up took, within these bounds.
constexpr double kLeastTimingSeconds = 0.07;
constexpr double kMostTimingSeconds = 1;

int Coin(std::mt19937_64& random) { return static_cast<int>(random() % 2); }

// Both sides always get the same count, so that slices compare like with like.
class Turns {
 public:
  Turns(Pair* pair, const SlicePlan& plan)
      : pair_(pair), plan_(plan), iterations_(std::max<int64_t>(1, plan.block)) {}

  // Runs one slice, and returns the seconds of an iteration. It records `ranges` unless that is
  // null.
  double Slice(int side, SelfTimes* ranges = nullptr) {
    if (plan_.freeze) {
      pair_->SetPaused(1 - side, true);
      pair_->SetPaused(side, false);
    }
    // Untimed iterations refill the caches, and wake the threads, that the other side took over.
    const int64_t warm = plan_.block > 0 || iterations_ == 1 ? 0 : (iterations_ + 7) / 8;
    const auto count = static_cast<double>(iterations_);
    Message request{"run", {{"side", plan_.baseline ? "baseline" : "ours"}}};
    request.Set("warm", static_cast<double>(warm)).Set("n", count);
    if (ranges != nullptr) request.Set("ranges", 1);
    const Clock::time_point start = Clock::now();
    const Message time = pair_->Ask(side, request, "time");
    wall_seconds_[side] = process::SecondsSince(start);
    for (size_t i = 0; ranges != nullptr && i < kMostRanges; ++i) {
      const double seconds = time.Number(StrFormat("self{}", i));
      if (!std::isfinite(seconds)) break;
      (*ranges)[ValidUtf8(time.Text(StrFormat("range{}", i)))] = 1e9 * seconds / count;
    }
    return time.Number("seconds") / count;
  }

  void WarmUp(std::mt19937_64& random) {
    do {
      const int first = Coin(random);
      for (const int side : {first, 1 - first}) Slice(side);
    } while (Grow());
  }

  void Thaw() {
    if (!plan_.freeze) return;
    for (const int side : kSides) pair_->SetPaused(side, false);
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
  const Clock::time_point start = Clock::now();
  do {
    const int leader = Coin(random);
    std::array<double, 2> round{};
    for (const int side : {leader, 1 - leader, 1 - leader, leader})
      round[side] += times[side].emplace_back(turns->Slice(side));
    log_ratios.push_back(std::log(round[kNew] / round[kBase]));
  } while (process::SecondsSince(start) < plan.seconds);
  if (plan.block == 0) return {stats::Median(log_ratios), 1e9 * stats::Median(times[kBase])};
  const double base = stats::Summarize(times[kBase]).mean;
  return {std::log(stats::Summarize(times[kNew]).mean / base), 1e9 * base};
}

}  // namespace

SlicePlan PlanFor(const std::array<Message, 2>& opened, double overhead_seconds) {
  const auto most = [&](const char* key) {
    return std::max(opened[kBase].Count(key), opened[kNew].Count(key));
  };
  const bool freeze = most("threads") > 1 || most("block") > 0;
  return {.seconds = std::clamp(overhead_seconds / 2, kLeastTimingSeconds, kMostTimingSeconds),
          .block = most("block"),
          .freeze = freeze,
          .pin = !freeze || (opened[kBase].Count("pin") > 0 && opened[kNew].Count("pin") > 0)};
}

SharedCpu::SharedCpu(Pair* pair, const SlicePlan& plan, std::mt19937_64& random) {
  if (!plan.pin) return;
  const int cpu = RandomCpu(random);
  for (const int side : kSides) pair->Ask(side, Message{"pin"}.Set("cpu", cpu), "ok");
  pin_.emplace(cpu);
}

PairResult RunSlices(Pair* pair, const SlicePlan& plan, std::mt19937_64& random) {
  Turns turns(pair, plan);
  turns.WarmUp(random);
  const PairResult result = (turns.Long() ? RunLongSlices : RunShortSlices)(&turns, plan, random);
  turns.Thaw();
  return result;
}

SelfTimes GrowthOfRanges(Pair* pair, const SlicePlan& plan, std::mt19937_64& random) {
  constexpr size_t kLeastRounds = 4;
  Turns turns(pair, plan);
  turns.WarmUp(random);
  std::map<std::string, std::vector<double>> growths;
  const process::Deadline enough = process::After(plan.seconds / 2);
  // The sides alternate strictly, so that neither ever follows itself.
  const int first = Coin(random);
  turns.Slice(1 - first);
  for (size_t round = 1; round <= kLeastRounds || Clock::now() < enough; ++round) {
    std::array<SelfTimes, 2> times;
    for (const int side : {first, 1 - first}) turns.Slice(side, &times[side]);
    for (const SelfTimes& side : times) {
      for (const auto& [range, ns] : side) growths[range];
    }
    for (auto& [range, samples] : growths) {
      samples.resize(round - 1);
      samples.push_back(times[kNew][range] - times[kBase][range]);
    }
  }
  turns.Thaw();
  SelfTimes growth;
  for (const auto& [range, samples] : growths)
    growth[range] = plan.block > 0 ? stats::Summarize(samples).mean : stats::Median(samples);
  return growth;
}

}  // namespace recperf::lockstep
