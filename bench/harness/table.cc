#include "bench/harness/table.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <indicators/progress_bar.hpp>
#include <iostream>

#include "lib/core/text.h"
#include "lib/support/units.h"

namespace recperf::bench {
namespace {

using Run = benchmark::BenchmarkReporter::Run;

constexpr char kEraseLine[] = "\r\033[K";

std::string FamilyOf(const std::string& name) { return name.substr(0, name.find('/')); }

std::string WithoutFamily(const std::string& name) { return name.substr(name.find('/') + 1); }

std::optional<double> CounterOf(const Run& run, const char* name) {
  const auto found = run.counters.find(name);
  if (found == run.counters.end()) return std::nullopt;
  return found->second.value;
}

std::string IntervalOf(const Run& run) {
  const auto low = CounterOf(run, "speedup_low");
  const auto high = CounterOf(run, "speedup_high");
  if (!low || !high || run.run_type == Run::RT_Aggregate) return "-";
  return StrFormat("{:.2f} to {:.2f}", *low, *high);
}

// The baseline's name, from a label of the form "ours: A; baseline: B; ceiling: C".
std::string BaselineOf(const std::string& label) {
  constexpr std::string_view kMark = "baseline: ";
  const size_t mark = label.find(kMark);
  if (mark == std::string::npos) return "";
  const std::string rest = label.substr(mark + kMark.size());
  return rest.substr(0, std::min(rest.find(';'), rest.find(" (")));
}

// Of a GPU benchmark.
std::string WallTimeOf(const Run& run) {
  const auto seconds = CounterOf(run, "wall_seconds");
  const auto speedup = CounterOf(run, "wall_speedup");
  if (!seconds) return "";
  return StrFormat("  [back to back: {}{}]", FormatSeconds(*seconds),
                   speedup ? StrFormat(", {:.2f}x", *speedup) : "");
}

}  // namespace

std::string NeedsTable(const RowList& rows) {
  const auto line = [](const Needs& needs, const std::string& name) {
    const auto cell = [](int64_t bytes) {
      return bytes == 0 ? "-" : FormatBytes(static_cast<double>(bytes));
    };
    return StrFormat("{:>9} {:>9}  {}\n", cell(needs.memory), cell(needs.disk), name);
  };
  std::string text = StrFormat("\n{:>9} {:>9}  benchmark\n", "memory", "disk");
  Needs most;
  for (const RowSpec& row : rows) {
    text += line(row.needs, row.name);
    most = {std::max(most.memory, row.needs.memory), std::max(most.disk, row.needs.disk)};
  }
  return text +
         line(most, "at most, since benchmarks run one by one (estimates; - is not estimated)");
}

Table::Table(const RowList& rows) : num_rows_(rows.size()) {
  for (const RowSpec& row : rows)
    name_width_ = std::max(name_width_, WithoutFamily(row.name).size());
  if (isatty(STDERR_FILENO) != 0) {
    namespace option = indicators::option;
    bar_ = std::make_unique<indicators::ProgressBar>(
        option::BarWidth{12}, option::MaxProgress{num_rows_}, option::Stream{std::cerr});
  }
}

Table::~Table() = default;

void Table::Announce(const std::string& activity) {
  if (bar_ == nullptr || finished_.size() >= num_rows_) return;
  constexpr size_t kFitsInEightyColumns = 62;
  std::cerr << kEraseLine;
  bar_->set_option(indicators::option::PostfixText{activity.substr(0, kFitsInEightyColumns)});
  bar_->set_progress(finished_.size());
}

void Table::ReportRuns(const std::vector<Run>& runs) {
  if (bar_ != nullptr) std::cerr << kEraseLine << std::flush;
  std::ostream& out = GetOutputStream();
  const size_t count_width = 2 * std::to_string(num_rows_).size() + 1;
  for (const Run& run : runs) {
    const std::string& name = run.run_name.function_name;
    if (FamilyOf(name) != family_) {
      family_ = FamilyOf(name);
      out << StrFormat("\n{:<{}} {:>9} {:>11} {:>8} {:>13} {:>8}  {}\n", family_,
                       count_width + 1 + name_width_, "time", "throughput", "speedup",
                       "95% interval", "ceiling", "baseline");
    }
    finished_.insert(name);
    const bool aggregate = run.run_type == Run::RT_Aggregate;
    const std::string count = aggregate ? "" : StrFormat("{}/{}", finished_.size(), num_rows_);
    std::string line = StrFormat("{:>{}} {:<{}} {}", count, count_width, WithoutFamily(name),
                                 name_width_, Line(run));
    line.erase(line.find_last_not_of(' ') + 1);
    out << line << '\n';
  }
  out.flush();
}

std::string Table::Line(const Run& run) {
  if (run.skipped == benchmark::internal::SkippedWithError) return "FAILED: " + run.skip_message;
  if (run.skipped == benchmark::internal::SkippedWithMessage) return "skipped: " + run.skip_message;
  const bool aggregate = run.run_type == Run::RT_Aggregate;
  if (aggregate && run.aggregate_unit == benchmark::kPercentage) {
    return StrFormat("{:>8.1f}% {:>43}  ({})", 100 * run.real_accumulated_time, "",
                     run.aggregate_name);
  }
  const auto bytes = CounterOf(run, "bytes_per_second");
  const auto items = CounterOf(run, "items_per_second");
  const auto speedup = CounterOf(run, "speedup");
  const auto share = CounterOf(run, "of_ceiling");
  return StrFormat(
      "{:>9} {:>11} {:>8} {:>13} {:>8}  {}",
      FormatSeconds(run.real_accumulated_time / static_cast<double>(run.iterations)),
      bytes   ? FormatRate(*bytes, "B")
      : items ? FormatRate(*items, "")
              : "-",
      speedup ? StrFormat("{:.2f}x", *speedup) : "-", IntervalOf(run),
      share ? StrFormat("{:.0f}%", 100 * *share) : "-",
      aggregate ? "(" + run.aggregate_name + ")" : BaselineOf(run.report_label) + WallTimeOf(run));
}

}  // namespace recperf::bench
