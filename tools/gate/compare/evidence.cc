#include "tools/gate/compare/evidence.h"

#include <algorithm>
#include <cmath>

#include "tools/gate/stats/two_sample.h"

namespace recperf::comparison {
namespace {

using results::Row;
using results::Series;
using verdict::Metric;
using verdict::Verdict;

// With fewer processes a side, a t test would rest on its assumption of normality alone.
constexpr int64_t kLeastForWelch = 3;

bool Usable(double value) { return std::isfinite(value) && value > 0; }

bool Usable(const Series& series) {
  return Usable(series.Typical()) &&
         std::ranges::all_of(series.samples, [](double value) { return Usable(value); });
}

int64_t Count(const Series& series) {
  return series.aggregates ? series.aggregates->count : std::ssize(series.samples);
}

stats::Summary Summarize(const Series& series) {
  if (!series.aggregates) return stats::Summarize(series.samples);
  return {series.aggregates->mean, series.aggregates->stddev, series.aggregates->count};
}

const Series* RealTime(const Row& row) { return &row.real_ns; }
const Series* CpuTime(const Row& row) { return &row.cpu_ns; }
const Series* Speedup(const Row& row) {
  const auto found = row.counters.find("speedup");
  return found == row.counters.end() ? nullptr : &found->second;
}

// The units of evidence: one value a process, or the repetitions of the only process.
Series Units(const Runs& runs, const Series* (*quantity)(const Row&), bool by_process) {
  Series units;
  for (const Row* run : runs) {
    const Series* series = quantity(*run);
    if (series == nullptr) continue;
    if (!by_process) return *series;
    units.samples.push_back(series->Typical());
  }
  return units;
}

stats::RatioTest TestSamples(const std::vector<double>& base, const std::vector<double>& next,
                             bool by_process, int64_t rows) {
  // Processes are dear, and a rank test of a few can never pass the correction. The choice of test
  // depends on the counts alone, so it does not bias p.
  const int64_t n = std::ssize(base);
  const int64_t m = std::ssize(next);
  if (by_process && std::min(n, m) >= kLeastForWelch &&
      stats::LeastMannWhitneyP(n, m) * static_cast<double>(rows) > kAlpha) {
    return stats::WelchOfLogs(base, next);
  }
  stats::RatioTest test = stats::MannWhitney(base, next);
  if (!test.ratio) test.ratio = stats::WelchOfLogs(base, next).ratio;
  return test;
}

}  // namespace

void Weigh(const Runs& base, const Runs& next, Metric metric, int64_t rows,
           verdict::RowVerdict* row) {
  const bool by_process = base.size() > 1 || next.size() > 1;
  const auto quantity = metric == Metric::kSpeedup ? Speedup : RealTime;
  const Series before = Units(base, quantity, by_process);
  const Series after = Units(next, quantity, by_process);
  if (Usable(before)) row->base = before.Typical();
  if (Usable(after)) row->next = after.Typical();
  if (!row->base || !row->next) {
    const bool both = !row->base && !row->next;
    const bool gained = Count(before) == 0;
    row->verdict = both || gained ? Verdict::kNotMeasured : Verdict::kInconclusive;
    row->note = metric == Metric::kSpeedup ? "no speedup " : "zero or non-finite time ";
    row->note += both ? "on both sides" : row->base ? "in NEW" : "in BASE";
    return;
  }

  stats::RatioTest test;
  if (before.aggregates || after.aggregates) {
    row->base = Summarize(before).mean;
    row->next = Summarize(after).mean;
    test = stats::Welch(Summarize(before), Summarize(after));
  } else {
    test = TestSamples(before.samples, after.samples, by_process, rows);
  }
  const double ratio = *row->next / *row->base;
  row->change = ratio - 1;
  row->p = test.p;
  // The interval is not centred on the ratio of medians, and must not leave it out.
  if (test.ratio) {
    row->interval = {std::min(test.ratio->low, ratio) - 1, std::max(test.ratio->high, ratio) - 1};
  }
  row->base_count = Count(before);
  row->next_count = Count(after);

  const double base_cpu = Units(base, CpuTime, by_process).Typical();
  const double next_cpu = Units(next, CpuTime, by_process).Typical();
  if (metric == Metric::kTime && Usable(base_cpu) && Usable(next_cpu)) {
    row->cpu_change = next_cpu / base_cpu - 1;
  }
}

std::vector<verdict::StageChange> ChangedStages(const Runs& base, const Runs& next,
                                                double threshold) {
  const auto typical_ns = [](const Runs& runs, const std::string& stage) {
    std::vector<double> ns;
    for (const results::Row* run : runs) {
      const std::map<std::string, double> stages = run->StageNanoseconds();
      ns.push_back(stages.contains(stage) ? stages.at(stage) : NAN);
    }
    return stats::Median(ns);
  };
  const double least_ns = threshold / 5 * base[0]->real_ns.Typical();
  std::vector<verdict::StageChange> changes;
  for (const auto& [stage, ns] : base[0]->StageNanoseconds()) {
    const verdict::StageChange change{stage, typical_ns(base, stage), typical_ns(next, stage)};
    if (std::abs(change.next_ns - change.base_ns) > std::max(threshold * change.base_ns, least_ns))
      changes.push_back(change);
  }
  std::ranges::stable_sort(changes, {}, [](const auto& c) { return c.base_ns - c.next_ns; });
  return changes;
}

verdict::CounterValues ExactCounters(const Runs& runs, bool* varies) {
  verdict::CounterValues values;
  for (const verdict::ExactCounter& counter : verdict::kExactCounters) {
    const auto keep_worst = [&](double value) {
      double& worst = values.emplace(counter.name, value).first->second;
      if (std::isnan(worst) || value == worst) return;
      *varies = true;
      if (std::isnan(value) || (value > worst) == counter.more_is_worse) worst = value;
    };
    for (const Row* run : runs) {
      const auto found = run->counters.find(counter.name);
      if (found == run->counters.end()) continue;
      for (const double sample : found->second.samples) keep_worst(sample);
      if (found->second.aggregates) keep_worst(found->second.aggregates->mean);
    }
  }
  return values;
}

}  // namespace recperf::comparison
