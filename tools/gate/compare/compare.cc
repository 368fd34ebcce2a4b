#include "tools/gate/compare/compare.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/gate/compare/conditions.h"
#include "tools/gate/compare/evidence.h"
#include "tools/gate/stats/two_sample.h"

namespace recperf::comparison {
namespace {

using results::ResultFile;
using results::Row;
using results::RowStatus;
using verdict::Comparison;
using verdict::Metric;
using verdict::RowVerdict;
using verdict::Verdict;

// One benchmark on one side, over all of that side's processes.
struct Side {
  const Row* worst = nullptr;  // Null if the benchmark is absent.
  Runs measured;

  bool Is(RowStatus status) const { return worst != nullptr && worst->status == status; }
};

struct Match {
  std::string name;
  int occurrence = 0;
  Side base;
  Side next;

  bool Measured() const { return base.Is(RowStatus::kMeasured) && next.Is(RowStatus::kMeasured); }
};

std::vector<Match> MatchRows(std::span<const ResultFile> base, std::span<const ResultFile> next,
                             const verdict::RowRules& rules) {
  std::vector<Match> matches;
  std::map<std::pair<std::string, int>, size_t> positions;
  const auto add = [&](const std::string& name, const Row& row, Side Match::* which) {
    const auto [at, is_new] = positions.try_emplace({name, row.occurrence}, matches.size());
    if (is_new) matches.push_back({name, row.occurrence});
    Side& side = matches[at->second].*which;
    if (side.worst != nullptr && side.worst->name != row.name) {
      throw InputError(
          StrFormat("--rename gives {} and {} the same name", side.worst->name, row.name));
    }
    if (side.worst == nullptr || row.status > side.worst->status) side.worst = &row;
    if (row.status == RowStatus::kMeasured) side.measured.push_back(&row);
  };
  for (const ResultFile& file : base) {
    for (const Row& row : file.rows) add(rules.Renamed(row.name), row, &Match::base);
  }
  for (const ResultFile& file : next) {
    for (const Row& row : file.rows) add(row.name, row, &Match::next);
  }
  return matches;
}

std::string Fate(const Side& side, std::string_view where) {
  if (side.worst == nullptr) return StrFormat("absent from {}", where);
  return StrFormat("{} in {}: {}", side.Is(RowStatus::kFailed) ? "fails" : "skipped", where,
                   side.worst->message);
}

// For a benchmark that at least one side did not measure.
void JudgeStatus(const Match& match, RowVerdict* row) {
  if (match.next.Is(RowStatus::kFailed) && !match.base.Is(RowStatus::kFailed)) {
    row->verdict = Verdict::kFailed;
    row->note = match.next.worst->message;
  } else if (match.base.Is(RowStatus::kMeasured)) {
    row->verdict = Verdict::kMissing;
    row->note = Fate(match.next, "NEW");
  } else if (match.base.worst == nullptr) {
    row->verdict = Verdict::kAdded;
    if (match.next.Is(RowStatus::kSkipped)) row->note = Fate(match.next, "NEW");
  } else {
    row->verdict = Verdict::kNotMeasured;
    row->note = Fate(match.base, "BASE");
    if (!match.next.Is(RowStatus::kMeasured)) row->note += "; " + Fate(match.next, "NEW");
  }
}

void JudgeMetric(const Options& options, RowVerdict* row) {
  const double ratio = 1 + *row->change;
  const double slowdown = (options.metric == Metric::kSpeedup ? 1 / ratio : ratio) - 1;
  // 105 ÷ 100 - 1 is just above 0.05 in floating point.
  const double threshold = options.threshold + 1e-12;
  const bool significant = *row->p <= kAlpha;
  if (slowdown > threshold) {
    row->verdict = significant ? Verdict::kRegression : Verdict::kInconclusive;
    if (!significant) row->note = "slower, but not significantly: repeat more";
  } else if (slowdown < -threshold) {
    row->verdict = significant ? Verdict::kImprovement : Verdict::kPossiblyFaster;
  }
}

void Append(const std::vector<std::string>& lines, std::vector<std::string>* to) {
  for (const std::string& line : lines) {
    if (std::ranges::find(*to, line) == to->end()) to->push_back(line);
  }
}

// `out->rows` parallels `matches`, here and below.
void JudgeMetrics(const std::vector<Match>& matches, const Conditions& conditions,
                  const Options& options, Comparison* out) {
  Append(conditions.against_metric, &out->not_comparable);
  const int64_t measured = std::ranges::count_if(matches, &Match::Measured);
  std::vector<RowVerdict*> tested;
  std::vector<double> p_values;
  bool single_process = false;
  int64_t without_value = 0;
  for (size_t i = 0; i < matches.size(); ++i) {
    const Match& match = matches[i];
    RowVerdict& row = out->rows[i];
    if (!match.Measured()) continue;
    const bool other_disk =
        !conditions.against_disk.empty() &&
        (match.base.measured[0]->UsesDisk() || match.next.measured[0]->UsesDisk());
    if (other_disk) Append(conditions.against_disk, &out->not_comparable);
    if (other_disk || !conditions.against_metric.empty()) {
      row.verdict = Verdict::kNotComparable;
      continue;
    }
    Weigh(match.base.measured, match.next.measured, options.metric, measured, &row);
    without_value += row.verdict == Verdict::kNotMeasured ? 1 : 0;
    if (!row.p) continue;
    row.stages = ChangedStages(match.base.measured, match.next.measured, options.threshold);
    if (row.interval && row.interval->low > -1) {
      const double margin = (std::log1p(row.interval->high) - std::log1p(row.interval->low)) / 2;
      row.detectable = verdict::Detectable(margin, margin / 1.96);
    }
    tested.push_back(&row);
    p_values.push_back(*row.p);
    single_process |= match.base.measured.size() == 1 || match.next.measured.size() == 1;
  }

  const std::vector<double> adjusted = stats::HolmAdjust(p_values);
  for (size_t i = 0; i < tested.size(); ++i) {
    tested[i]->p = adjusted[i];
    JudgeMetric(options, tested[i]);
  }

  if (single_process) {
    out->notes.emplace_back(
        "With one process a side, drift of the machine between the runs cannot be ruled out. "
        "Gate on the program ab, which runs both builds in lockstep.");
  }
  if (without_value == 0) return;
  if (options.metric == Metric::kTime) {
    out->warnings.push_back(
        StrFormat("{} benchmark(s) have zero or non-finite times on both sides", without_value));
  } else if (without_value == measured) {
    out->not_comparable.emplace_back("no benchmark has a speedup counter on both sides");
  }
}

void JudgeAllCounters(const std::vector<Match>& matches, const Conditions& conditions,
                      const Options& options, Comparison* out) {
  bool any = false;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (!matches[i].Measured()) continue;
    bool varies = false;
    const verdict::CounterValues base = ExactCounters(matches[i].base.measured, &varies);
    const verdict::CounterValues next = ExactCounters(matches[i].next.measured, &varies);
    any |= !base.empty();
    RowVerdict& row = out->rows[i];
    if (!base.empty() && !conditions.against_counters.empty()) {
      Append(conditions.against_counters, &out->not_comparable);
      row.verdict = std::min(row.verdict, Verdict::kNotComparable);
      continue;
    }
    verdict::JudgeCounters(base, next, &row);
    if (varies) {
      out->warnings.push_back(StrFormat(
          "an exact counter of {} varies between repetitions; the worst is used", row.name));
    }
  }
  if (!any && options.metric == Metric::kCountersOnly) {
    out->warnings.emplace_back(
        "no benchmark has an exact counter, so only their names were checked");
  }
}

// Says why the files can never pass if a run was interrupted, and returns whether one was.
bool RefusePartial(std::span<const ResultFile> files, std::string_view side, Comparison* out) {
  const auto partial = std::ranges::find_if(files, &ResultFile::Partial);
  if (partial == files.end()) return false;
  out->not_comparable.push_back(StrFormat("{} is partial: the run that wrote {} was interrupted",
                                          side, partial->path.filename().string()));
  return true;
}

void RefuseEmptyPass(const std::vector<Match>& matches, Metric metric, Comparison* out) {
  const bool compared =
      metric == Metric::kCountersOnly
          ? std::ranges::any_of(matches, &Match::Measured)
          : std::ranges::any_of(out->rows, [](const RowVerdict& row) { return row.p.has_value(); });
  if (compared || verdict::ExitCode(*out) != 0) return;
  out->not_comparable.emplace_back("nothing was compared: no benchmark was measured on both sides");
}

std::string Describe(std::span<const ResultFile> files) {
  if (files.size() == 1) return files[0].path.string();
  return StrFormat("{} ({} files)", files[0].path.parent_path().string(), files.size());
}

std::string Method(const Options& options) {
  if (options.metric == Metric::kCountersOnly) return "Only names and exact counters are compared.";
  return StrFormat(
      "Judged on {} at a threshold of {:g}%, with Holm's correction at {} across benchmarks. "
      "Each interval is 95% for its benchmark.",
      options.metric == Metric::kTime ? "real time" : "the speedup counter",
      100 * options.threshold, kAlpha);
}

}  // namespace

Comparison Compare(std::span<const ResultFile> base, std::span<const ResultFile> next,
                   const Options& options) {
  Comparison out{Describe(base), Describe(next), options.metric, options.threshold,
                 Method(options)};
  for (const auto& files : {base, next}) {
    for (const ResultFile& file : files) {
      out.warnings.insert(out.warnings.end(), file.warnings.begin(), file.warnings.end());
    }
  }

  std::vector<Match> matches = MatchRows(base, next, options.rules);
  const bool related = std::ranges::any_of(
      matches, [](const Match& m) { return m.base.worst != nullptr && m.next.worst != nullptr; });
  const verdict::RowFilter filter(options.rules.filter);
  std::erase_if(matches, [&](const Match& match) {
    return !filter.Keeps(match.name) &&
           (match.base.worst == nullptr || !filter.Keeps(match.base.worst->name));
  });
  if (matches.empty()) {
    throw InputError(StrFormat("the filter '{}' matches no benchmark", options.rules.filter));
  }

  if (!related) out.not_comparable.emplace_back("the two sides have no benchmark name in common");
  RefusePartial(base, "BASE", &out);
  const bool cut_short = RefusePartial(next, "NEW", &out);
  const Conditions conditions = CompareConditions(base, next, options.metric);
  Append(conditions.warnings, &out.warnings);
  Append(conditions.other_workload, &out.not_comparable);
  const bool same_work = related && conditions.other_workload.empty();
  for (const Match& match : matches) {
    RowVerdict& row = out.rows.emplace_back(RowVerdict{match.name, match.occurrence});
    if (!match.Measured()) JudgeStatus(match, &row);
    const bool unreached = cut_short && match.next.worst == nullptr;
    if (unreached || (!same_work && (match.Measured() || row.verdict <= Verdict::kMissing))) {
      row.verdict = Verdict::kNotComparable;
    }
  }

  if (conditions.other_workload.empty()) {
    if (options.metric != Metric::kCountersOnly) JudgeMetrics(matches, conditions, options, &out);
    JudgeAllCounters(matches, conditions, options, &out);
  }
  options.rules.Accept(&out);
  RefuseEmptyPass(matches, options.metric, &out);
  return out;
}

}  // namespace recperf::comparison
