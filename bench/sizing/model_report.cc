#include "bench/sizing/model_report.h"

#include <algorithm>
#include <utility>

#include "lib/core/text.h"
#include "lib/support/units.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

constexpr char kPlanHeader[] = "store    offload    cache";

std::string Bytes(int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

double Share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

std::string PlanCells(const SsdPlan& plan) {
  return StrFormat("{:<8} {:<7} {:>7.3g}%", Name(plan.store), plan.offloading ? "on" : "off",
                   100 * plan.cache_share);
}

}  // namespace

ModelReport::ModelReport(Model full, Model run, std::vector<SsdPlan> plans,
                         std::optional<double> steps_per_day)
    : full_(std::move(full)),
      run_(std::move(run)),
      plans_(std::move(plans)),
      steps_per_day_(steps_per_day),
      measured_(plans_.size()) {}

void ModelReport::Record(size_t plan, const StepResult& result, Counters& counters) {
  constexpr double kSecondsPerDay = 86'400;
  // Rows that are still in a write buffer will reach the device too.
  double per_step = counters.at("row_write_bytes");
  if (counters.contains("device_write_bytes")) {
    per_step = std::max(per_step, counters.at("device_write_bytes"));
  }
  const Footprint footprint = FootprintOf(full_.config, OurConfig(full_, plans_[plan]));
  counters["written_bytes_per_day"] =
      per_step * steps_per_day_.value_or(kSecondsPerDay / result.step_seconds);
  counters["full_size_memory_bytes"] = static_cast<double>(footprint.memory());
  counters["full_size_disk_bytes"] = static_cast<double>(footprint.data);
  counters["scale"] = Share(run_.TotalRows(), full_.TotalRows());
  measured_[plan] = {result, counters};
}

std::string ModelReport::FullSizeTable() const {
  const size_t tables = full_.config.tables.size();
  std::string text = StrFormat(
      "\nAt full size, by arithmetic: {} table{}, {} rows, {} of weights, {}\n"
      "{} {:>9} = {:>9} + {:>9} + {:>9} + {:>9} {:>9}\n",
      tables, tables == 1 ? "" : "s", full_.TotalRows(), Bytes(full_.WeightBytes()),
      Name(full_.config.optimizer.kind), kPlanHeader, "memory", "cache", "state", "index",
      "buffers", "disk");
  for (const SsdPlan& plan : plans_) {
    const Footprint bytes = FootprintOf(full_.config, OurConfig(full_, plan));
    text += StrFormat("{} {:>9}   {:>9}   {:>9}   {:>9}   {:>9} {:>9}\n", PlanCells(plan),
                      Bytes(bytes.memory()), Bytes(bytes.cache), Bytes(bytes.state),
                      Bytes(bytes.index), Bytes(bytes.buffers), Bytes(bytes.data));
  }
  return text + "Disk is one copy of each row. The last checkpoint and compaction take more.\n";
}

std::string ModelReport::MeasuredTable() const {
  std::string text = StrFormat(
      "\nMeasured with {} rows, in batches of {}\n{} {:>9} {:>9} {:>9} {:>9} {:>8} {:>11}\n",
      run_.TotalRows(), run_.batch_size, kPlanHeader, "memory", "disk", "step", "p99", "hit rate",
      "written/day");
  for (size_t i = 0; i < plans_.size(); ++i) {
    if (!measured_[i]) continue;
    const auto& [result, counters] = *measured_[i];
    std::string caveats = result.caveats;
    const auto cache_rows = static_cast<double>(OurConfig(run_, plans_[i]).cache_rows);
    if (counters.at("peak_cache_rows") > cache_rows) {
      caveats += StrFormat(", batches need {:.1f} times this cache",
                           counters.at("peak_cache_rows") / cache_rows);
    }
    text += StrFormat("{} {:>9} {:>9} {:>9} {:>9} {:>7.1f}% {:>11}{}\n", PlanCells(plans_[i]),
                      FormatBytes(counters.at("peak_memory_bytes")),
                      FormatBytes(counters.at("disk_bytes")), FormatSeconds(result.step_seconds),
                      FormatSeconds(counters.at("step_p99_seconds")), 100 * result.hit_rate,
                      FormatBytes(counters.at("written_bytes_per_day")),
                      caveats.empty() ? "" : "  " + caveats.substr(2));
  }
  return text + (steps_per_day_
                     ? StrFormat("A day has {} steps.\n", *steps_per_day_)
                     : "A day's steps follow one another without pause; see --steps-per-day.\n");
}

std::string ModelReport::Text() const {
  std::string text = FullSizeTable();
  if (std::ranges::any_of(measured_, [](const auto& row) { return row.has_value(); })) {
    text += MeasuredTable();
  }
  if (run_.TotalRows() < full_.TotalRows()) {
    text += StrFormat(
        "\nSCALED DOWN: tables and caches run with {:.3g}% of their rows, and batches at full "
        "size.\n"
        "Hit rates, step times and writes will differ at full size. --scale=1 runs that.\n",
        100 * Share(run_.TotalRows(), full_.TotalRows()));
  }
  return text;
}

}  // namespace recperf::bench
