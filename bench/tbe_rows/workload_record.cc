#include "bench/tbe_rows/workload_record.h"

#include <algorithm>
#include <format>
#include <span>
#include <vector>

#include "bench/harness/setting_text.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

// One value if all tables have it, so that their number is a setting of its own.
template <class Setting>
std::string OfTables(const ModelSpec& spec, const Setting& setting) {
  std::vector<std::string> values;
  values.reserve(spec.tables.size());
  for (const TableSpec& table : spec.tables) values.push_back(std::format("{}", setting(table)));
  const bool alike = std::ranges::count(values, values[0]) == std::ssize(values);
  return alike ? values[0] : ListText(values);
}

std::string LogOf(const ModelSpec& spec, const TableSpec& table) {
  if (!table.log_table) return "none";
  const TraceTable& log = spec.log->tables[*table.log_table];
  return std::format("{} ids {} in bags {}", log.ids.size(),
                     Fingerprint(as_bytes(std::span(log.ids))),
                     Fingerprint(as_bytes(std::span(log.offsets))));
}

std::string OnOrOff(bool on) { return on ? "on" : "off"; }

}  // namespace

std::map<std::string, std::string> WorkloadOf(const ModelSpec& full_size, double scale,
                                              const SsdPlan& plan) {
  using T = const TableSpec&;
  const auto of_tables = [&](const auto& setting) { return OfTables(full_size, setting); };
  const StoreOptions usual;
  return {
      {"num-tables", std::to_string(full_size.tables.size())},
      {"num-embeddings", of_tables([](T t) { return t.table.rows; })},
      {"embedding-dim", of_tables([](T t) { return t.table.dim; })},
      {"weights-precision", of_tables([](T t) { return Name(t.table.precision); })},
      {"pooling", of_tables([](T t) { return Name(t.table.pooling); })},
      {"trace", of_tables([&](T t) { return LogOf(full_size, t); })},
      {"bag-size", of_tables([](T t) { return t.log_table ? 0 : t.bag_size; })},
      {"alpha", of_tables([](T t) { return t.log_table ? "none" : t.ids.name; })},
      {"reuse", std::format("{}", full_size.reuse)},
      {"batch-size", std::to_string(full_size.batch_size)},
      {"optimizer", std::string(Name(full_size.optimizer.kind))},
      {"stoc", OnOrOff(full_size.stochastic_rounding)},
      {"weighted", OnOrOff(full_size.weighted)},
      {"scale", std::format("{:.6g}", scale)},
      {"cache-policy", std::string(Name(plan.policy))},
      {"host-tier-share", std::format("{}", plan.host_tier_share)},
      {"prefetch-depth", std::to_string(plan.depth)},
      {"num-shards", std::to_string(plan.shards > 0 ? plan.shards : usual.shards)},
      {"num-threads", std::to_string(plan.io_threads > 0 ? plan.io_threads : usual.io_threads)},
      {"warmup-runs", plan.warm_up_steps ? std::to_string(*plan.warm_up_steps) : "until warm"},
  };
}

}  // namespace recperf::bench
