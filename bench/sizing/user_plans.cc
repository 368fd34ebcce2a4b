#include "bench/sizing/user_plans.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "bench/harness/machine.h"
#include "bench/harness/setting_text.h"
#include "bench/sizing/user_model.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

// One value if all tables have it, so that their number is a setting of its own.
template <class Setting>
std::string OfTables(const ModelSpec& spec, const Setting& setting) {
  std::vector<std::string> values;
  values.reserve(spec.tables.size());
  for (const TableSpec& table : spec.tables) values.push_back(StrFormat("{}", setting(table)));
  const bool alike = std::ranges::count(values, values[0]) == std::ssize(values);
  return alike ? values[0] : ListText(values);
}

std::string LogOf(const ModelSpec& spec, const TableSpec& table) {
  if (!table.log_table) return "none";
  const TraceTable& log = spec.log->tables[*table.log_table];
  const auto print = [](const auto& values) { return Fingerprint(as_bytes(std::span(values))); };
  std::string text =
      StrFormat("{} ids {} in bags {}", log.ids.size(), print(log.ids), print(log.offsets));
  if (spec.log->has_real_ids) text += " of rows " + print(log.values);
  if (spec.batch_size == 0) text += " in batches " + print(spec.log->batch_ends);
  return text;
}

std::string OnOrOff(bool on) { return on ? "on" : "off"; }

}  // namespace

void UserPlans::AddFlags(Flags& flags) {
  flags_ = &flags;
  flags.Add("--store", &stores_, "tbe: the stores to time")
      .CommaSeparated()
      .OneOf({"rocksdb", "direct"});
  flags.Add("--cache-share", &cache_shares_, "tbe: shares of the rows that the SSD TBE caches")
      .CommaSeparated()
      .Share();
  flags.Add("--cache-gb", &cache_gigabytes_, "tbe: the same, as gigabytes of memory")
      .CommaSeparated()
      .InRange(0, 1e6);
  flags.Add("--cache-policy", &policy_, "tbe: which rows stay").OneOf({"lru", "frequency"});
  flags.Add("--host-tier-share", &plan_.host_tier_share, "tbe: share of the rows in the host tier")
      .Share();
  flags.Add("--prefetch-depth", &plan_.depth, "tbe: batches to prefetch").InRange(0, 4);
  flags.Add("--num-shards", &plan_.shards, "tbe: our RocksDB's shards").InRange(1, 256);
  flags.Add("--num-threads", &plan_.io_threads, "tbe: our store's I/O threads").InRange(1, 256);
  flags
      .Add("--warmup-runs,--warmup-iters", &warm_up_steps_,
           "tbe: untimed SSD steps; by default until the cache has filled twice")
      .InRange(0, 1e9);
  flags.Add("--scale", &scale_, "tbe: run with this share of each table's rows")
      .Share()
      .InRange(1e-12, 1);
  flags
      .Add("--steps-per-day", &steps_per_day_,
           "tbe: for --model's bytes per day; by default steps follow one another without pause")
      .InRange(1, 1e12);
  flags
      .Add("--memory-gb", &memory_gigabytes_,
           "tbe: the memory that --model's advice may use; by default what is free here")
      .InRange(1e-3, 1e6);
}

bool UserPlans::Given() const {
  return FirstGiven(*flags_, {"--cache-share", "--cache-gb", "--cache-policy", "--host-tier-share",
                              "--prefetch-depth", "--num-shards", "--num-threads", "--warmup-runs",
                              "--steps-per-day", "--memory-gb"})
      .has_value();
}

std::vector<StoreKind> UserPlans::Stores(const std::vector<StoreKind>& otherwise) const {
  std::vector<StoreKind> kinds;
  for (const StoreKind kind : {StoreKind::kRocksDb, StoreKind::kDirect}) {
    if (std::ranges::count(stores_, Name(kind)) > 0) kinds.push_back(kind);
  }
  return kinds.empty() ? otherwise : kinds;
}

std::vector<double> UserPlans::CacheShares(const Model& model,
                                           const std::vector<double>& otherwise) const {
  const auto number = [](const std::string& text) { return ParseNumber<double>(text).value(); };
  const auto bytes_of = [&model](double share) {
    const SsdConfig ssd = OurConfig(model, {.cache_share = share});
    return static_cast<double>(FootprintOf(model.config, ssd).cache);
  };
  std::vector<double> shares(cache_shares_.size());
  std::ranges::transform(cache_shares_, shares.begin(), number);
  for (const std::string& text : cache_gigabytes_) {
    const double bytes = number(text) * 1e9;
    double share = std::min(bytes / bytes_of(1), 1.0);
    // A small cache is taken to hold the widest rows, so it takes more than its share.
    while (bytes_of(share) > bytes + bytes_of(0)) share *= bytes / bytes_of(share);
    shares.push_back(share);
  }
  std::ranges::sort(shares);
  shares.erase(std::ranges::unique(shares).begin(), shares.end());
  return shares.empty() ? otherwise : shares;
}

SsdPlan UserPlans::Plan() const {
  const auto model_flag = FirstGiven(*flags_, {"--steps-per-day", "--memory-gb"});
  if (model_flag && !flags_->Given("--model")) throw InputError(*model_flag + " needs --model");
  SsdPlan plan = plan_;
  plan.policy = Parse<CachePolicy>(policy_);
  if (flags_->Given("--warmup-runs")) plan.warm_up_steps = warm_up_steps_;
  return plan;
}

std::optional<double> UserPlans::scale() const {
  return flags_->Given("--scale") ? std::optional(scale_) : std::nullopt;
}

std::optional<double> UserPlans::steps_per_day() const {
  return flags_->Given("--steps-per-day") ? std::optional(steps_per_day_) : std::nullopt;
}

int64_t UserPlans::memory_bytes() const {
  return flags_->Given("--memory-gb") ? std::llround(memory_gigabytes_ * 1e9) : AvailableMemory();
}

std::map<std::string, std::string> WorkloadOf(const ModelSpec& full_size, double scale,
                                              const SsdPlan& plan) {
  using T = const TableSpec&;
  const auto of_tables = [&](const auto& setting) { return OfTables(full_size, setting); };
  const StoreOptions usual;
  std::map<std::string, std::string> workload{
      {"num-tables", std::to_string(full_size.tables.size())},
      {"num-embeddings", of_tables([](T t) { return t.table.rows; })},
      {"embedding-dim", of_tables([](T t) { return t.table.dim; })},
      {"weights-precision", of_tables([](T t) { return Name(t.table.precision); })},
      {"pooling", of_tables([](T t) { return Name(t.table.pooling); })},
      {"trace", of_tables([&](T t) { return LogOf(full_size, t); })},
      {"bag-size", of_tables([](T t) { return t.log_table ? 0 : t.bag_size; })},
      {"alpha", of_tables([](T t) { return t.log_table ? "none" : t.ids.name; })},
      {"reuse", StrFormat("{}", full_size.reuse)},
      {"batch-size", std::to_string(full_size.batch_size)},
      {"optimizer", std::string(Name(full_size.optimizer.kind))},
      {"stoc", OnOrOff(full_size.stochastic_rounding)},
      {"weighted", OnOrOff(full_size.weighted || (full_size.log && full_size.log->IsWeighted()))},
      {"scale", StrFormat("{:.6g}", scale)},
      {"cache-policy", std::string(Name(plan.policy))},
      {"host-tier-share", StrFormat("{}", plan.host_tier_share)},
      {"prefetch-depth", std::to_string(plan.depth)},
      {"num-shards", std::to_string(plan.shards > 0 ? plan.shards : usual.shards)},
      {"num-threads", std::to_string(plan.io_threads > 0 ? plan.io_threads : usual.io_threads)},
      {"warmup-runs", plan.warm_up_steps ? std::to_string(*plan.warm_up_steps) : "until warm"},
  };
  if (std::ranges::any_of(full_size.tables, &TableSpec::shares_table))
    workload["shared-tables"] = of_tables([](T t) { return t.shares_table; });
  return workload;
}

}  // namespace recperf::bench
