#include "bench/sizing/advice.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "lib/core/text.h"
#include "lib/support/units.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

std::string Bytes(int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

std::string Caveat(const Estimate& estimate) {
  if (estimate.log_too_short) return "  the log is too short to fill this cache";
  if (!estimate.traffic.filled) return "  still filling, so it will miss less";
  return estimate.overflows ? "  batches need more than this cache" : "";
}

// The best that each way does within the memory.
std::string Offloading(std::span<const Estimate> estimates, const Estimate& advised,
                       int64_t memory_bytes) {
  std::vector<Estimate> other_way;
  std::ranges::copy_if(estimates, std::back_inserter(other_way), [&](const Estimate& e) {
    return e.plan.store == advised.plan.store && e.plan.offloading != advised.plan.offloading;
  });
  const bool on = advised.plan.offloading;
  if (other_way.empty()) return StrFormat("{}; the other way was not measured", on ? "on" : "off");
  if (other_way[0].footprint.state + advised.footprint.state == 0)
    return "makes no difference, as this optimizer has no state";
  const Estimate* other = Advised(other_way, memory_bytes);
  if (other == nullptr)
    return StrFormat("is needed: {} of optimizer state would not fit",
                     Bytes(other_way[0].footprint.state));
  const bool close = other->step_seconds < kNearBest * advised.step_seconds &&
                     static_cast<double>(other->footprint.memory()) <
                         kNearBest * static_cast<double>(advised.footprint.memory());
  const char* verdict = close ? "makes little difference" : on ? "pays" : "does not pay";
  return StrFormat("{}: {} it, a step takes {} in {} of memory", verdict, on ? "without" : "with",
                   FormatSeconds(other->step_seconds), Bytes(other->footprint.memory()));
}

std::string FusedParams(const Model& model, const SsdPlan& plan,
                        const std::filesystem::path& ssd_dir) {
  // JSON's strings are Python's too.
  const auto quoted = [](std::string_view text) {
    return Printable(nlohmann::json(ValidUtf8(text)).dump());
  };
  std::string text = "fused_params = {\n";
  const auto add = [&text](const char* key, const auto& value) {
    text += StrFormat("    \"{}\": {},\n", key, value);
  };
  const SsdConfig ssd = OurConfig(model, plan);
  add("optimizer", quoted(Name(model.config.optimizer.kind)));
  add("ssd_storage_directory", quoted((ssd_dir / "tables").string()));
  add("cache_load_factor", StrFormat("{:.4g}", plan.cache_share));
  add("cache_algorithm", quoted(Name(plan.policy)));
  add("enable_optimizer_offloading", plan.offloading ? "True" : "False");
  add("store", quoted(Name(plan.store)));
  add("prefetch_depth", plan.depth);
  add("ssd_rocksdb_write_buffer_size", ssd.store.write_buffer_bytes);
  if (ssd.host_tier_rows > 0) add("host_tier_rows", ssd.host_tier_rows);
  if (plan.shards > 0) add("ssd_rocksdb_shards", plan.shards);
  if (plan.io_threads > 0) add("io_threads", plan.io_threads);
  return text + "}\n";
}

}  // namespace

std::string PlanCells(const SsdPlan& plan) {
  return StrFormat("{:<8} {:<7} {:>7.3g}%", Name(plan.store), plan.offloading ? "on" : "off",
                   100 * plan.cache_share);
}

std::string EstimateTable(std::span<const Estimate> estimates) {
  std::string text = StrFormat(
      "\nAt full size: the cache is simulated on the ids, and step and writes are derived\n"
      "{} {:>9} {:>8} {:>11} {:>9} {:>11}\n",
      kPlanHeader, "memory", "hit rate", "misses/step", "step", "written/day");
  for (const Estimate& estimate : estimates) {
    text += StrFormat("{} {:>9} {:>7.1f}% {:>11.0f} {:>9} {:>11}{}\n", PlanCells(estimate.plan),
                      Bytes(estimate.footprint.memory()), 100 * estimate.traffic.hit_rate(),
                      estimate.traffic.misses, FormatSeconds(estimate.step_seconds),
                      FormatBytes(estimate.written_bytes_per_day), Caveat(estimate));
  }
  return text;
}

std::string AdviceText(const Model& model, std::span<const Estimate> estimates,
                       int64_t memory_bytes, const std::filesystem::path& ssd_dir) {
  std::string text =
      StrFormat("\nAdvice, for {} of memory (see --memory-gb)\n", Bytes(memory_bytes));
  const Estimate* advised = Advised(estimates, memory_bytes);
  if (advised == nullptr) {
    const Estimate& least =
        *std::ranges::min_element(estimates, {}, [](auto& e) { return e.footprint.memory(); });
    return text +
           (least.log_too_short
                ? "None: the log is too short to fill any of these caches. Give a longer one.\n"
                : StrFormat("None: the smallest setting needs {}.\n",
                            Bytes(least.footprint.memory())));
  }
  const auto line = [&text](const char* topic, const std::string& words) {
    text += StrFormat("{:<11} {}\n", topic, words);
  };
  const SsdPlan& plan = advised->plan;
  line(
      "cache",
      StrFormat(
          "{:.3g}% of the rows, the smallest that fits and is within {:.0f}% of the best step time",
          100 * plan.cache_share, 100 * (kNearBest - 1)));
  line("step", StrFormat("{} (derived), at a hit rate of {:.1f}% (simulated)",
                         FormatSeconds(advised->step_seconds), 100 * advised->traffic.hit_rate()));
  if (const Estimate* unlimited = Advised(estimates, INT64_MAX);
      unlimited->step_seconds * kNearBest < advised->step_seconds) {
    line("", StrFormat("{} of memory would bring it to {}", Bytes(unlimited->footprint.memory()),
                       FormatSeconds(unlimited->step_seconds)));
  }
  if (std::ranges::any_of(estimates, &Estimate::log_too_short))
    line("", "a longer log may show that a larger cache pays");
  if (DenseBytes(model.config) <= memory_bytes)
    line("",
         StrFormat("the tables also fit without an SSD, in {}", Bytes(DenseBytes(model.config))));
  line("offloading", Offloading(estimates, *advised, memory_bytes));
  line("memory", Bytes(advised->footprint.memory()));
  line("disk", StrFormat("{} of rows; leave {} for a checkpoint and compaction",
                         Bytes(advised->footprint.data),
                         Bytes(advised->footprint.DiskToTrain(plan.store))));
  line("writes", FormatBytes(advised->written_bytes_per_day) + " a day (derived)");
  return text + "\n" + FusedParams(model, plan, ssd_dir);
}

}  // namespace recperf::bench
