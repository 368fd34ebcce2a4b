#include <algorithm>
#include <cmath>

#include "bench/harness/protocol.h"
#include "tools/gate/ab/pair.h"
#include "tools/gate/ab/sampler.h"
#include "tools/gate/ab/slices.h"

namespace recperf::lockstep {
namespace {

using process::Clock;
using process::SecondsSince;
using Kind = Trouble::Kind;

constexpr double kLeastFirstSetUpSeconds = 1.5;

// Returns the two `opened` messages, or nothing if it has settled the benchmark.
std::optional<std::array<Message, 2>> Open(Pair* pair, Entry* entry, process::Deadline limit) {
  const bool count = entry->Pairs() == 0;
  std::array<Message, 2> requests;
  for (const int side : kSides) {
    requests[side] = {"open", {{"name", entry->names[side]}, {"count", count ? "1" : "0"}}};
  }
  std::array<Message, 2> answers = pair->AskBoth(requests, limit);
  Troubles troubles;
  for (const int side : kSides) {
    const Message& answer = answers[side];
    if (answer.kind == "skipped") {
      troubles[side] = {Kind::kSkipped, "skips it: " + answer.Text("reason")};
    } else if (answer.kind != "opened") {
      troubles[side] = {Kind::kFailed, "fails: " + answer.Text("reason")};
    }
    for (const verdict::ExactCounter& counter : verdict::kExactCounters) {
      if (!count || !answer.fields.contains(counter.name)) continue;
      entry->counters[side][std::string(counter.name)] = answer.Number(counter.name);
    }
  }
  if (!troubles[kBase] && !troubles[kNew]) return answers;
  entry->Record(troubles);
  return std::nullopt;
}

void Time(Pair* pair, Entry* entry, const std::array<Message, 2>& opened, double overhead_seconds,
          Sampling* sampling) {
  SlicePlan plan = PlanFor(opened, overhead_seconds);
  plan.precision = sampling->options.threshold / 5;
  const SharedCpu cpu(pair, plan, sampling->random);

  if (opened[kBase].Count("baseline") == 0 || opened[kNew].Count("baseline") == 0) {
    entry->evidence.erase(entry->evidence.begin() + 1, entry->evidence.end());
  }
  for (Evidence& evidence : entry->evidence) {
    if (evidence.Decided()) continue;
    plan.baseline = &evidence != &entry->evidence.front();
    const PairResult result = RunSlices(pair, plan, sampling->random);
    if (std::isfinite(result.log_ratio)) {
      evidence.Add(result.log_ratio, result.base_ns);
      if (sampling->records_ranges && result.log_ratio > sampling->options.threshold / 2) {
        entry->explanations[plan.baseline ? 1 : 0].growths.push_back(
            GrowthOfRanges(pair, plan, sampling->random));
      }
    } else {
      entry->settled = verdict::Verdict::kInconclusive;
      entry->note = "zero or non-finite time";
    }
  }
}

std::unique_ptr<Pair> GreetedPair(Sampling* sampling) {
  if (sampling->greeted) return std::move(sampling->greeted);
  auto pair = std::make_unique<Pair>(sampling->options, static_cast<int>(sampling->random() % 2),
                                     sampling->deadline);
  const std::array<Greeting, 2> greetings = pair->Greet();
  for (const int side : kSides) {
    if (!greetings[side].exit) continue;
    Broken broken;
    broken.troubles[side] = {
        Kind::kDied, DescribeEnd(*greetings[side].exit, CommandFor(sampling->options, side))};
    throw Broken(broken);
  }
  return pair;
}

}  // namespace

void SampleInLockstep(const std::vector<Entry*>& rows, Sampling* sampling) {
  const std::unique_ptr<Pair> pair = GreetedPair(sampling);
  const auto count = static_cast<double>(rows.size());
  // So that one benchmark of unknown cost cannot take the time of all the others.
  const double first_set_up =
      std::max(kLeastFirstSetUpSeconds, sampling->options.budget_seconds / (2 * count));
  for (Entry* entry : rows) {
    const Clock::time_point start = Clock::now();
    const bool on_trial = entry->visit_seconds == 0 && count > 1;
    pair->ResetPatience();
    try {
      const auto opened =
          Open(pair.get(), entry, on_trial ? process::After(first_set_up) : sampling->deadline);
      entry->note = opened ? "" : entry->note;
      if (opened) {
        Time(pair.get(), entry, *opened, SecondsSince(start) + sampling->start_seconds / count,
             sampling);
      }
      pair->AskBoth({Message{"close"}, Message{"close"}}, sampling->deadline);
      entry->Charge(SecondsSince(start));
    } catch (const Broken& broken) {
      const double seconds = SecondsSince(start);
      // The budget's end is news only for a benchmark that never got going.
      const auto& trouble = broken.troubles[broken.troubles[kNew] ? kNew : kBase];
      if (trouble->kind != Kind::kOutOfTime || entry->Pairs() == 0) entry->Record(broken.troubles);
      if (on_trial && entry->Open()) sampling->ledger.Postpone(entry, seconds);
      return;
    }
  }
}

}  // namespace recperf::lockstep
