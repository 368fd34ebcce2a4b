#include "tools/gate/ab/causes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "lib/core/range_log.h"
#include "lib/support/statistics.h"
#include "tools/gate/ab/pair.h"
#include "tools/gate/ab/slices.h"

namespace recperf::lockstep {
namespace {

using verdict::Cause;

constexpr int64_t kLeastPairs = 3;
constexpr int64_t kMostPairs = 8;
constexpr size_t kMostCauses = 5;

// What the pairs say about one regression.
class Suspects {
 public:
  explicit Suspects(const Ledger::Slowdown& slowdown) : slowdown_(slowdown) {
    for (const SelfTimes& growth : explanation().growths) Add(growth);
  }

  Explanation& explanation() const {
    return slowdown_.entry->explanations[slowdown_.baseline ? 1 : 0];
  }
  const Ledger::Slowdown& slowdown() const { return slowdown_; }

  void Add(const SelfTimes& growth_ns) {
    ++pairs_;
    for (const auto& [range, ns] : growth_ns) by_range_[range].push_back(ns);
    // A range that did not run in a pair has not grown in it.
    for (auto& [range, samples] : by_range_) samples.resize(pairs_);
  }

  bool Settled() const {
    if (pairs_ > 0 && by_range_.empty()) return true;
    if (pairs_ < kLeastPairs) return false;
    const std::vector<Cause> causes = Causes();
    return pairs_ >= kMostPairs || causes.empty() || causes[0].interval->low > 0;
  }

  // Small growth is named only if it is clear of the noise.
  std::vector<Cause> Causes() const {
    std::vector<Cause> causes;
    for (const auto& [range, samples] : by_range_) {
      const stats::Summary summary = stats::Summarize(samples);
      Cause cause{range, summary.mean};
      if (pairs_ > 1) {
        const auto count = static_cast<double>(pairs_);
        const double margin =
            stats::StudentCritical(kError / 2, count - 1) * summary.stddev / std::sqrt(count);
        cause.interval = {summary.mean - margin, summary.mean + margin};
      }
      const bool clear = cause.interval && cause.interval->low > 0;
      if (summary.mean > (clear ? 0.02 : 0.25) * slowdown_.ns) causes.push_back(cause);
    }
    std::ranges::stable_sort(causes, std::greater<>(), &Cause::change_ns);
    causes.resize(std::min(causes.size(), kMostCauses));
    return causes;
  }

  std::string Remark() const {
    if (pairs_ == 0) return "its ranges could not be collected";
    if (by_range_.empty()) return "it has no ranges that could say why";
    return Causes().empty() ? "the time grew outside its ranges" : "";
  }

 private:
  Ledger::Slowdown slowdown_;
  int64_t pairs_ = 0;
  std::map<std::string, std::vector<double>> by_range_;
};

void Collect(Pair* pair, Suspects* suspects, double start_seconds, process::Deadline deadline,
             std::mt19937_64& random) {
  const Ledger::Slowdown& slowdown = suspects->slowdown();
  const process::Clock::time_point start = process::Clock::now();
  pair->ResetPatience();
  const std::array<Message, 2> opened =
      pair->AskBoth({Message{"open", {{"name", slowdown.entry->names[kBase]}}},
                     Message{"open", {{"name", slowdown.entry->names[kNew]}}}},
                    deadline);
  if (opened[kBase].kind != "opened" || opened[kNew].kind != "opened") return;
  SlicePlan plan = PlanFor(opened, start_seconds + process::SecondsSince(start));
  plan.baseline = slowdown.baseline;
  {
    const SharedCpu cpu(pair, plan, random);
    suspects->Add(GrowthOfRanges(pair, plan, random));
  }
  pair->AskBoth({Message{"close"}, Message{"close"}}, deadline);
}

}  // namespace

void FindCauses(const Options& options, process::Deadline deadline, Ledger* ledger) {
  Options recording = options;
  for (Program& program : recording.programs)
    program.environment[internal::kRecordRangesVariable] = "1";
  std::vector<Suspects> all;
  for (const Ledger::Slowdown& slowdown : ledger->Slowdowns()) all.emplace_back(slowdown);
  std::mt19937_64 random{std::random_device()()};
  try {
    for (int64_t i = 0; i < kMostPairs && !std::ranges::all_of(all, &Suspects::Settled); ++i) {
      const process::Clock::time_point start = process::Clock::now();
      Pair pair(recording, static_cast<int>(random() % 2), deadline);
      pair.Greet();
      const double start_seconds = process::SecondsSince(start) / static_cast<double>(all.size());
      for (Suspects& suspects : all) {
        if (!suspects.Settled()) Collect(&pair, &suspects, start_seconds, deadline, random);
      }
    }
  } catch (const Broken&) {
    // Mostly the time has run out. The verdicts do not depend on this, so what is known will do.
  }
  for (const Suspects& suspects : all) {
    suspects.explanation().causes = suspects.Causes();
    suspects.explanation().remark = suspects.Remark();
  }
}

}  // namespace recperf::lockstep
