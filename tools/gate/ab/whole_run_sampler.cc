#include <algorithm>
#include <cmath>
#include <span>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/gate/ab/pair.h"
#include "tools/gate/ab/sampler.h"
#include "tools/gate/results/result_file.h"

namespace recperf::lockstep {
namespace {

using process::Clock;
using Kind = Trouble::Kind;
using Batch = std::span<Entry* const>;

// The shorter the two runs, the more of the machine's drift they share. The time has no "s",
// because Google Benchmark before 1.8 refuses one.
constexpr const char* kMinTime = "--benchmark_min_time=0.004";
constexpr const char* kRepetitions = "--benchmark_repetitions=5";
constexpr double kSecondsPerRow = 0.04;
constexpr double kMostRowsPerRun = 16;
constexpr double kHangFactor = 20;

std::string FilterFor(Batch batch, int side) {
  std::string filter;
  for (const Entry* entry : batch) {
    if (entry->names[side].empty()) continue;
    filter += (filter.empty() ? "" : "|") + verdict::FilterForName(entry->names[side]);
  }
  return filter;
}

struct Run {
  std::vector<results::Row> rows;
  std::optional<Trouble> trouble;
  double seconds = 0;
};

Run RunOnce(Batch batch, int side, double patience, const Sampling& sampling) {
  const std::string filter = FilterFor(batch, side);
  if (filter.empty()) return {};
  const std::filesystem::path file = sampling.options.scratch / "run.json";
  std::filesystem::remove(file);
  process::Command command = CommandFor(sampling.options, side);
  // The user's own flags come after the first two, and so may override them.
  const size_t own = sampling.options.programs[side].arguments.size();
  command.arguments.insert(command.arguments.end() - static_cast<ptrdiff_t>(own),
                           {kMinTime, kRepetitions});
  command.arguments.insert(command.arguments.end(),
                           {"--benchmark_filter=" + filter, "--benchmark_out=" + file.string(),
                            "--benchmark_out_format=json"});

  const Clock::time_point start = Clock::now();
  const process::Deadline hang = process::After(patience);
  const std::optional<process::Exit> exit =
      process::Child(command).Wait(std::min(hang, sampling.deadline));
  Run run{.seconds = process::SecondsSince(start)};
  if (!exit) {
    run.trouble = hang < sampling.deadline
                      ? Trouble{Kind::kDied, StrFormat("hung: no end in {:.1f} s", patience)}
                      : Trouble{Kind::kOutOfTime, "was still running when time ran out"};
    return run;
  }
  std::error_code error;
  if (exit->Ok() && std::filesystem::file_size(file, error) == 0) return run;
  try {
    run.rows = results::ReadResultFile(file).rows;
  } catch (const InputError&) {
    run.trouble = {Kind::kDied, "left no results and " + DescribeEnd(*exit, command)};
    return run;
  }
  // A failed benchmark explains a non-zero exit; nothing else does.
  const bool explained = std::ranges::any_of(
      run.rows, [](const results::Row& row) { return row.status == results::RowStatus::kFailed; });
  if (exit->signal != 0 || (exit->code != 0 && !explained)) {
    run.trouble = {Kind::kDied, DescribeEnd(*exit, command)};
  }
  return run;
}

// Disturbances only add time, so the fastest repetition is the steadiest figure.
double BestTime(const results::Series& series) {
  return series.samples.empty() ? series.Typical() : std::ranges::min(series.samples);
}

void RecordRow(const std::array<Run, 2>& runs, Entry* entry) {
  Troubles troubles;
  std::array<double, 2> ns{};
  for (const int side : kSides) {
    const auto row = std::ranges::find_if(runs[side].rows, [&](const results::Row& candidate) {
      return candidate.name == entry->names[side] && candidate.occurrence == entry->occurrence;
    });
    if (runs[side].trouble) {
      troubles[side] = runs[side].trouble;
    } else if (row == runs[side].rows.end()) {
      troubles[side] = {Kind::kAbsent, "lacks it"};
    } else if (row->status == results::RowStatus::kFailed) {
      troubles[side] = {Kind::kFailed, "fails: " + row->message};
    } else if (row->status == results::RowStatus::kSkipped) {
      troubles[side] = {Kind::kSkipped, "skips it: " + row->message};
    } else {
      ns[side] = BestTime(row->real_ns);
      for (const verdict::ExactCounter& counter : verdict::kExactCounters) {
        const std::optional<double> value = row->Counter(counter.name);
        if (value) entry->counters[side].emplace(counter.name, *value);
      }
    }
  }
  if (troubles[kBase] || troubles[kNew]) return entry->Record(troubles);

  const double log_ratio = std::log(ns[kNew] / ns[kBase]);
  if (std::isfinite(log_ratio)) return entry->evidence[0].Add(log_ratio, ns[kBase]);
  const bool both = ns[kBase] == 0 && ns[kNew] == 0;
  entry->settled = both ? verdict::Verdict::kNotMeasured : verdict::Verdict::kInconclusive;
  entry->note = "zero or non-finite time";
}

void SampleBatch(Batch batch, Sampling* sampling) {
  const bool tried = std::ranges::all_of(batch, [](const Entry* e) { return e->Pairs() > 0; });
  double known_seconds = 0;
  for (const Entry* entry : batch) known_seconds += entry->visit_seconds;
  // BASE goes first the first time, to show how long NEW may take.
  const int first = tried ? static_cast<int>(sampling->random() % 2) : kBase;
  const double hang_seconds = sampling->options.hang_seconds;
  const double budget = sampling->options.budget_seconds;
  std::array<Run, 2> runs;
  runs[first] =
      RunOnce(batch, first, tried ? hang_seconds + kHangFactor * known_seconds : budget, *sampling);
  if (!runs[first].trouble) {
    runs[1 - first] =
        RunOnce(batch, 1 - first, hang_seconds + kHangFactor * runs[first].seconds, *sampling);
  }

  const int troubled = runs[first].trouble ? first : 1 - first;
  if (const std::optional<Trouble>& trouble = runs[troubled].trouble) {
    if (trouble->kind == Kind::kOutOfTime && tried) return;
    if (trouble->kind == Kind::kDied && batch.size() > 1) {
      // Alone, the benchmark at fault shows itself. If none does, they all share the blame.
      for (size_t i = 0; i < batch.size(); ++i) SampleBatch(batch.subspan(i, 1), sampling);
      if (std::ranges::any_of(batch, [](const Entry* e) { return e->settled.has_value(); })) return;
    }
    Troubles troubles;
    troubles[troubled] = trouble;
    for (Entry* entry : batch) entry->Record(troubles);
    return;
  }
  for (Entry* entry : batch) {
    RecordRow(runs, entry);
    entry->Charge((runs[kBase].seconds + runs[kNew].seconds) / static_cast<double>(batch.size()));
  }
}

}  // namespace

void SampleWholeRuns(const std::vector<Entry*>& rows, Sampling* sampling) {
  // Benchmarks share a run only as far as starting a process would otherwise take most of the time.
  const auto size = static_cast<size_t>(
      std::clamp(sampling->start_seconds / kSecondsPerRow, 1.0, kMostRowsPerRun));
  for (size_t at = 0; at < rows.size() && Clock::now() < sampling->deadline; at += size) {
    SampleBatch(Batch(rows).subspan(at, std::min(size, rows.size() - at)), sampling);
  }
}

}  // namespace recperf::lockstep
