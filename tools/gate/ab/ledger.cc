#include "tools/gate/ab/ledger.h"

#include <algorithm>
#include <functional>
#include <map>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/gate/stats/sequential.h"

namespace recperf::lockstep {
namespace {

using verdict::Verdict;
using Kind = Trouble::Kind;

// Benchmarks this close to the cheapest share its pair, which spares process starts.
constexpr double kSlackSeconds = 2;

std::string Describe(const Troubles& troubles) {
  std::string text;
  for (const int side : kSides) {
    if (!troubles[side]) continue;
    text += StrFormat("{}{} {}", text.empty() ? "" : "; ", kSideNames[side], troubles[side]->text);
  }
  return text;
}

// "family/op", whose benchmarks tend to cost about the same to set up.
std::string_view Operation(std::string_view name) {
  return name.substr(0, name.find('/', name.find('/') + 1));
}

// Until the benchmark has an interval, or one more pair in it.
double SecondsToProgress(const Entry& entry) {
  return entry.visit_seconds *
         static_cast<double>(std::max<int64_t>(1, stats::kLeastSamples - entry.Pairs()));
}

std::vector<Entry> MatchRows(const std::array<std::vector<std::string>, 2>& listed,
                             const verdict::RowRules& rules) {
  std::vector<Entry> entries;
  std::map<std::pair<std::string, int>, size_t> positions;
  for (const int side : kSides) {
    std::map<std::string, int> seen;
    for (const std::string& name : listed[side]) {
      const int occurrence = seen[name]++;
      const auto [at, is_new] = positions.try_emplace(
          {side == kBase ? rules.Renamed(name) : name, occurrence}, entries.size());
      if (is_new) entries.push_back({.occurrence = occurrence});
      std::string& slot = entries[at->second].names[side];
      if (!slot.empty()) {
        throw InputError(StrFormat("--rename gives {} and {} the same name", slot, name));
      }
      slot = name;
    }
  }
  return entries;
}

const std::string& Name(const Entry& entry) {
  return entry.names[entry.names[kNew].empty() ? kBase : kNew];
}

}  // namespace

bool Entry::Open() const {
  // An accepted benchmark is measured only to show how it changed.
  if (settled || (accepted && Pairs() >= stats::kLeastSamples)) return false;
  return !std::ranges::all_of(evidence, &Evidence::Decided);
}

int64_t Entry::Pairs() const { return std::max(evidence.front().Pairs(), evidence.back().Pairs()); }

void Entry::Record(const Troubles& troubles) {
  const auto is = [&](int side, Kind kind) {
    return troubles[side] && troubles[side]->kind == kind;
  };
  note = Describe(troubles);
  if (is(kBase, Kind::kDied)) {
    settled = Verdict::kInconclusive;
  } else if (is(kNew, Kind::kDied) || (is(kNew, Kind::kFailed) && !is(kBase, Kind::kFailed))) {
    settled = Verdict::kFailed;
  } else if (is(kBase, Kind::kAbsent)) {
    settled = Verdict::kAdded;
    phantom = is(kNew, Kind::kAbsent);
    note.clear();
  } else if (troubles[kBase] && !is(kBase, Kind::kOutOfTime)) {
    settled = Verdict::kNotMeasured;
  } else if (!troubles[kBase] && !is(kNew, Kind::kOutOfTime)) {
    settled = Verdict::kMissing;
  }
}

void Entry::Charge(double seconds) {
  spent_seconds += seconds;
  visit_seconds = seconds;
}

Ledger::Ledger(const std::array<std::vector<std::string>, 2>& listed, const Options& options)
    : entries_(MatchRows(listed, options.rules)), judge_baselines_(options.judge_baselines) {
  const auto in_both = [](const Entry& e) {
    return !e.names[kBase].empty() && !e.names[kNew].empty();
  };
  common_rows_ = std::ranges::any_of(entries_, in_both);
  const verdict::RowFilter filter(options.rules.filter);
  std::erase_if(entries_, [&](const Entry& entry) {
    return std::ranges::none_of(
        entry.names, [&](const std::string& name) { return !name.empty() && filter.Keeps(name); });
  });
  if (entries_.empty()) {
    throw InputError(StrFormat("the filter '{}' matches no benchmark", options.rules.filter));
  }

  const int64_t quantities = judge_baselines_ ? 2 : 1;
  const int64_t rows = std::max<int64_t>(1, std::ranges::count_if(entries_, in_both));
  for (Entry& entry : entries_) {
    entry.evidence.assign(quantities, Evidence(options.threshold, rows * quantities));
    entry.accepted = options.rules.Accepts(Name(entry));
  }
}

std::vector<Entry*> Ledger::NextRows(double seconds_left) {
  std::vector<Entry*> rows;
  for (Entry& entry : entries_) {
    if (entry.Open()) rows.push_back(&entry);
  }
  // Costs are estimates, so time that no benchmark is sure to use well still goes to the best hope.
  const auto fits = [&](const Entry* entry) { return SecondsToProgress(*entry) <= seconds_left; };
  if (std::ranges::any_of(rows, fits)) std::erase_if(rows, std::not_fn(fits));
  if (rows.empty()) return rows;

  const auto total = [](const Entry* e) { return e->spent_seconds + SecondsToProgress(*e); };
  const double least = total(std::ranges::min(rows, {}, total));
  std::erase_if(rows, [&](const Entry* entry) { return total(entry) > least + kSlackSeconds; });
  return rows;
}

void Ledger::Postpone(Entry* entry, double seconds) {
  for (Entry& other : entries_) {
    if (other.visit_seconds == 0 && Operation(Name(other)) == Operation(Name(*entry))) {
      other.visit_seconds = 2 * seconds;
    }
  }
}

void Ledger::SettleAbsent() {
  for (Entry& entry : entries_) {
    if (entry.names[kBase].empty()) entry.settled = Verdict::kAdded;
    if (entry.names[kNew].empty()) entry.Record({std::nullopt, Trouble{Kind::kAbsent, "lacks it"}});
  }
}

std::vector<Ledger::Slowdown> Ledger::Slowdowns() {
  std::vector<Slowdown> slowdowns;
  for (Entry& entry : entries_) {
    for (size_t i = 0; i < entry.evidence.size() && !entry.settled && !entry.accepted; ++i) {
      verdict::RowVerdict row;
      entry.evidence[i].Judge(&row);
      if (row.verdict == Verdict::kRegression)
        slowdowns.push_back({&entry, i == 1, *row.next - *row.base});
    }
  }
  return slowdowns;
}

std::vector<verdict::RowVerdict> Ledger::Verdicts() const {
  std::vector<verdict::RowVerdict> rows;
  for (const Entry& entry : entries_) {
    if (entry.phantom) continue;
    if (entry.settled) {
      rows.push_back({Name(entry), entry.occurrence, *entry.settled, entry.note});
      continue;
    }
    for (size_t i = 0; i < entry.evidence.size(); ++i) {
      verdict::RowVerdict& row =
          rows.emplace_back(verdict::RowVerdict{Name(entry), entry.occurrence});
      if (judge_baselines_) row.name += SideSuffix(row.name, i == 1);
      entry.evidence[i].Judge(&row);
      row.causes = entry.explanations[i].causes;
      if (!entry.explanations[i].remark.empty()) row.note = entry.explanations[i].remark;
      if (row.verdict == Verdict::kInconclusive && !entry.accepted) {
        row.note = entry.note.empty() ? "undecided when the budget ended" : entry.note;
      }
      if (i == 0) verdict::JudgeCounters(entry.counters[kBase], entry.counters[kNew], &row);
    }
  }
  return rows;
}

std::string SideSuffix(const std::string& name, bool baseline) {
  if (name.starts_with("wrappers/")) return baseline ? "/side:plain" : "/side:wrapped";
  return baseline ? "/side:baseline" : "/side:ours";
}

}  // namespace recperf::lockstep
