#include "bench/sizing/model_report.h"

#include <algorithm>
#include <utility>

#include "bench/sizing/advice.h"
#include "bench/sizing/step_costs.h"
#include "lib/core/text.h"
#include "lib/support/units.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

std::string Bytes(int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

double Share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

ModelReport::ModelReport(ModelSpec full, Model run, Settings settings)
    : spec_(std::move(full)),
      full_(BuildModel(spec_)),
      run_(std::move(run)),
      settings_(std::move(settings)),
      measured_(plans().size()) {}

void ModelReport::EstimateFor(SsdPlan plan) {
  if (costs_.contains(plan.store)) return;
  const std::vector<double>& shares = settings_.cache_shares;
  if (traffic_.empty()) traffic_ = SimulateCaches(spec_, plans()[0], shares);
  const auto& costs = costs_[plan.store] = MeasureCosts(
      spec_, plan, traffic_[(shares.size() - 1) / 2], settings_.store_bytes, settings_.ssd_dir);
  for (const bool offloading : {true, false}) {
    for (size_t i = 0; i < shares.size(); ++i) {
      plan.offloading = offloading;
      plan.cache_share = shares[i];
      const Estimate estimate =
          Combine(full_, plan, traffic_[i], costs[offloading ? 1 : 0], settings_.steps_per_day);
      const bool asked = std::ranges::count(plans(), shares[i], &SsdPlan::cache_share) > 0;
      if (asked || !estimate.overflows) estimates_.push_back(estimate);
    }
  }
}

void ModelReport::Record(size_t plan, const StepResult& result, Counters& counters) {
  constexpr double kSecondsPerDay = 86'400;
  // Rows that are still in a write buffer will reach the device too.
  double per_step = counters.at("row_write_bytes");
  if (counters.contains("device_write_bytes")) {
    per_step = std::max(per_step, counters.at("device_write_bytes"));
  }
  const Footprint footprint = FootprintOf(full_.config, OurConfig(full_, plans()[plan]));
  counters["written_bytes_per_day"] =
      per_step * settings_.steps_per_day.value_or(kSecondsPerDay / result.step_seconds);
  counters["full_size_memory_bytes"] = static_cast<double>(footprint.memory());
  counters["full_size_disk_bytes"] = static_cast<double>(footprint.data);
  counters["scale"] = Share(run_.TotalRows(), full_.TotalRows());
  measured_[plan] = {result, counters};

  const SsdPlan& own = plans()[plan];
  EstimateFor(own);
  for (const Estimate& estimate : estimates_) {
    if (estimate.plan.store != own.store || estimate.plan.offloading != own.offloading) continue;
    if (!estimate.log_too_short) {
      const std::string point = StrFormat("cache:{:.4g}:", estimate.plan.cache_share);
      counters[point + "hit_rate"] = estimate.traffic.hit_rate();
      counters[point + "step_seconds"] = estimate.step_seconds;
      counters[point + "bytes"] = static_cast<double>(estimate.footprint.cache);
    }
    if (estimate.plan.cache_share != own.cache_share) continue;
    counters["full_size_hit_rate"] = estimate.traffic.hit_rate();
    counters["full_size_misses_per_step"] = estimate.traffic.misses;
    counters["full_size_step_seconds"] = estimate.step_seconds;
    counters["full_size_items_per_second"] =
        static_cast<double>(full_.ids_per_batch) / estimate.step_seconds;
    counters["full_size_written_bytes_per_day"] = estimate.written_bytes_per_day;
  }
}

std::string ModelReport::FootprintTable() const {
  const size_t tables = full_.config.tables.size();
  std::string text = StrFormat(
      "\nAt full size, by arithmetic: {} table{}, {} rows, {} of weights, {}\n"
      "{} {:>9} = {:>9} + {:>9} + {:>9} + {:>9} {:>9}\n",
      tables, tables == 1 ? "" : "s", full_.TotalRows(), Bytes(full_.WeightBytes()),
      Name(full_.config.optimizer.kind), kPlanHeader, "memory", "cache", "state", "index",
      "buffers", "disk");
  for (const SsdPlan& plan : plans()) {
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
  for (size_t i = 0; i < plans().size(); ++i) {
    if (!measured_[i]) continue;
    const auto& [result, counters] = *measured_[i];
    std::string caveats = result.caveats;
    const auto cache_rows = static_cast<double>(OurConfig(run_, plans()[i]).cache_rows);
    if (counters.at("peak_cache_rows") > cache_rows) {
      caveats += StrFormat(", batches need {:.1f} times this cache",
                           counters.at("peak_cache_rows") / cache_rows);
    }
    text += StrFormat("{} {:>9} {:>9} {:>9} {:>9} {:>7.1f}% {:>11}{}\n", PlanCells(plans()[i]),
                      FormatBytes(counters.at("peak_memory_bytes")),
                      FormatBytes(counters.at("disk_bytes")), FormatSeconds(result.step_seconds),
                      FormatSeconds(counters.at("step_p99_seconds")), 100 * result.hit_rate,
                      FormatBytes(counters.at("written_bytes_per_day")),
                      caveats.empty() ? "" : "  " + caveats.substr(2));
  }
  return text;
}

std::string ModelReport::CostTable() const {
  std::string text = StrFormat(
      "\nMeasured costs, for each id, disk read and row written\nstore    offload {:>9} {:>9} "
      "{:>10} {:>9} {:>11}\n",
      "hit", "miss", "write-back", "written", "on a store of");
  for (const auto& [store, both] : costs_) {
    for (const bool offloading : {true, false}) {
      const StepCosts& costs = both[offloading ? 1 : 0];
      text += StrFormat("{:<8} {:<7} {:>9} {:>9} {:>10} {:>9} {:>13}\n", Name(store),
                        offloading ? "on" : "off", FormatSeconds(costs.hit),
                        FormatSeconds(costs.miss), FormatSeconds(costs.write_back),
                        FormatBytes(costs.written_bytes), Bytes(costs.store_bytes));
    }
  }
  return text;
}

std::string ModelReport::Text() const {
  std::string text = FootprintTable();
  if (estimates_.empty()) return text;
  text += MeasuredTable();
  if (run_.TotalRows() < full_.TotalRows()) {
    text += StrFormat(
        "SCALED DOWN to {:.3g}% of the rows, with whole batches. Your model's figures follow.\n",
        100 * Share(run_.TotalRows(), full_.TotalRows()));
  }
  text += CostTable() + EstimateTable(estimates_);
  text += settings_.steps_per_day
              ? StrFormat("A day has {} steps.\n", *settings_.steps_per_day)
              : "A day's steps follow one another without pause; see --steps-per-day.\n";
  return text + AdviceText(full_, estimates_, settings_.memory_bytes, settings_.ssd_dir);
}

}  // namespace recperf::bench
