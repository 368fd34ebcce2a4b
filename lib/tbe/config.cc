#include "lib/tbe/config.h"

#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf {
namespace {

template <class... Args>
void Need(bool condition, std::format_string<Args...> message, Args&&... args) {
  if (!condition) throw InputError(StrFormat(message, std::forward<Args>(args)...));
}

void CheckRange(const std::string& whose, InitRange range) {
  Need(std::isfinite(range.upper - range.lower) && range.lower <= range.upper,
       "{}init_lower {} and init_upper {} are not a range", whose, range.lower, range.upper);
}

}  // namespace

std::string TableLabel(const TbeConfig& config, int64_t table) {
  const std::string& name = config.tables[table].name;
  return name.empty() ? StrFormat("table {}", table) : StrFormat("table {} ({})", table, name);
}

InitRange InitRangeOf(const TbeConfig& config, int64_t table) {
  return {config.tables[table].init_lower.value_or(config.init_lower),
          config.tables[table].init_upper.value_or(config.init_upper)};
}

int64_t OutputWidth(const TbeConfig& config) {
  if (config.tables[0].pooling == Pooling::kNone) return config.tables[0].dim;
  int64_t width = 0;
  for (const int64_t table : config.feature_table_map) width += config.tables[table].dim;
  return width;
}

TbeConfig Validated(TbeConfig config) {
  constexpr int64_t kMostRows = int64_t{1} << 46;  // keeps a table's bytes within int64
  const int64_t num_tables = std::ssize(config.tables);
  Need(num_tables > 0, "a TBE needs at least one table");
  CheckRange("", {config.init_lower, config.init_upper});
  std::set<std::string> names;
  for (int64_t t = 0; t < num_tables; ++t) {
    const TableConfig& table = config.tables[t];
    Need((table.rows >= 0 && table.rows <= kMostRows) || table.rows == kUnboundedRows,
         "{}: rows must be from 0 to 2^46 or kUnboundedRows, not {}", TableLabel(config, t),
         table.rows);
    Need(table.dim >= 1 && table.dim <= kMaxDim, "{}: dim must be from 1 to {}, not {}",
         TableLabel(config, t), kMaxDim, table.dim);
    CheckRange(TableLabel(config, t) + ": ", InitRangeOf(config, t));
    Need(table.expire_after_steps.value_or(0) >= 0,
         "{}: expire_after_steps must be 0 or more, not {}", TableLabel(config, t),
         table.expire_after_steps.value_or(0));
    const TableConfig& first = config.tables[0];
    Need((table.pooling != Pooling::kNone && first.pooling != Pooling::kNone) ||
             (table.pooling == first.pooling && table.dim == first.dim),
         "without pooling, all tables must go unpooled and have the same dim, but {} and {} differ",
         TableLabel(config, 0), TableLabel(config, t));
    Need(table.name.empty() || names.insert(table.name).second, "two tables are named '{}'",
         table.name);
  }

  std::vector<int64_t>& map = config.feature_table_map;
  if (map.empty()) {
    map.resize(num_tables);
    std::iota(map.begin(), map.end(), 0);
  }
  std::vector<bool> used(num_tables);
  for (const int64_t table : map) {
    Need(table >= 0 && table < num_tables, "feature_table_map names table {}, but there are {}",
         table, num_tables);
    used[table] = true;
  }
  for (int64_t t = 0; t < num_tables; ++t)
    Need(used[t], "{} has no feature", TableLabel(config, t));

  Validate(config.optimizer);
  Need(config.gpu >= -1 && config.gpu <= INT8_MAX,
       "gpu must be a CUDA device's index, or -1 for the CPU, not {}", config.gpu);
  return config;
}

void Validate(const OptimizerConfig& optimizer) {
  for (const auto& [name, value] : {std::pair("learning_rate", optimizer.learning_rate),
                                    {"eps", optimizer.eps},
                                    {"weight_decay", optimizer.weight_decay},
                                    {"max_norm", optimizer.max_norm},
                                    {"max_gradient", optimizer.max_gradient}}) {
    Need(std::isfinite(value) && value >= 0, "{} must be 0 or more, not {}", name, value);
  }
  for (const auto& [name, beta] : {std::pair("beta1", optimizer.beta1), {"beta2", optimizer.beta2}})
    Need(beta >= 0 && beta < 1, "{} must be at least 0 and below 1, not {}", name, beta);
  const bool adam = IsAdam(optimizer.kind);
  for (const auto& [name, precision] :
       {std::pair("momentum1_precision", optimizer.momentum1_precision),
        {"momentum2_precision", optimizer.momentum2_precision}}) {
    Need(precision == Precision::kFloat32 || (adam && precision == Precision::kBFloat16),
         "{} must be float32, or bfloat16 for one of the Adams", name);
  }
}

void Validate(const SsdConfig& ssd, const TbeConfig& config) {
  Need(ssd.host_tier_rows >= 0 && ssd.host_tier_rows <= INT32_MAX,
       "host_tier_rows must be from 0 to 2^31 - 1, not {}", ssd.host_tier_rows);
  Need(ssd.cache_bytes >= 0 && ssd.cache_bytes <= int64_t{1} << 48,
       "cache_bytes must be from 0 to 2^48, not {}", ssd.cache_bytes);
  Need(ssd.cache_rows >= (ssd.cache_bytes > 0 ? 0 : 1) && ssd.cache_rows <= INT32_MAX,
       "cache_rows must be from 1 to 2^31 - 1, or 0 with cache_bytes, not {}", ssd.cache_rows);
  Need(ssd.prefetch_depth >= 0 && ssd.prefetch_depth <= 4,
       "prefetch_depth must be from 0 to 4, not {}", ssd.prefetch_depth);
  for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
    Need(config.tables[t].rows != kUnboundedRows || ssd.enable_optimizer_offloading ||
             config.optimizer.kind == OptimizerKind::kSgd,
         "{} is unbounded, so its optimizer state cannot stay in memory; set "
         "enable_optimizer_offloading",
         TableLabel(config, t));
  }
}

}  // namespace recperf
