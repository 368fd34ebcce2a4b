#include "lib/tbe/checkpoint_text.h"

#include <iomanip>
#include <sstream>
#include <string_view>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/tbe/names.h"

namespace recperf::internal {
namespace {

constexpr char kVersion1[] = "recperf-tbe 1";
constexpr char kVersion2[] = "recperf-tbe 2";
constexpr char kQuantized[] = "recperf-quantized 1";

[[noreturn]] void FailDamaged(std::string_view what) {
  throw IoError(StrFormat("the store's checkpoint is damaged: it has no {}", what));
}

[[noreturn]] void FailHeader(const std::string& line, std::string_view known) {
  throw InputError(StrFormat("the store's checkpoint starts with {}, but this call reads {}",
                             Quoted(line), known));
}

[[noreturn]] void FailSetting(std::string_view stored, std::string_view wanted) {
  throw InputError(StrFormat("the store was made with '{}', but is being opened with '{}'",
                             Printable(stored), Printable(wanted)));
}

template <class Value>
Value Next(std::istream& in, std::string_view what) {
  Value value{};
  if (!(in >> value)) FailDamaged(what);
  return value;
}

// The value after the word `key`.
template <class Value>
Value Field(std::istream& in, std::string_view key) {
  if (Next<std::string>(in, key) != key) FailDamaged(key);
  return Next<Value>(in, key);
}

// A stream would refuse subnormal numbers.
float NextFloat(std::istream& in, std::string_view what) {
  const std::optional<float> value = ParseNumber<float>(Next<std::string>(in, what));
  if (!value) FailDamaged(what);
  return *value;
}

std::string InQuotes(const std::string& name) {
  std::ostringstream text;
  text << std::quoted(name);
  return text.str();
}

std::string CommonSettings(const TbeConfig& config, bool offloading) {
  const OptimizerConfig& optimizer = config.optimizer;
  std::string text = StrFormat("seed {}\ninit {} {}\noptimizer {}", config.seed, config.init_lower,
                               config.init_upper, Name(optimizer.kind));
  if (IsAdam(optimizer.kind)) {
    text += StrFormat(" momentum1 {} momentum2 {}", Name(optimizer.momentum1_precision),
                      Name(optimizer.momentum2_precision));
  }
  return StrFormat("{}\noffloading {}\n", text, offloading);
}

bool HasOwnRange(const TbeConfig& config, int64_t table) {
  return InitRangeOf(config, table) != InitRange{config.init_lower, config.init_upper};
}

// What follows the table's rows on its line. A name may hold line ends.
std::string TableSettings(const TbeConfig& config, int64_t t) {
  const TableConfig& table = config.tables[t];
  const InitRange range = InitRangeOf(config, t);
  return StrFormat(" dim {} {}{} name {}\n", table.dim, Name(table.precision),
                   HasOwnRange(config, t) ? StrFormat(" init {} {}", range.lower, range.upper) : "",
                   InQuotes(table.name));
}

// Reads as many lines as `wanted` has. Messages show the first of them after these starts.
void RequireLines(std::istream& stored, const std::string& wanted, std::string stored_start = "",
                  std::string wanted_start = "") {
  std::istringstream lines(wanted);
  for (std::string setting, line; std::getline(lines, setting); stored_start = wanted_start = "") {
    if (!std::getline(stored, line)) FailDamaged("end to its settings");
    if (line != setting) FailSetting(stored_start + line, wanted_start + setting);
  }
}

void RequireTables(std::istream& stored, const TbeConfig& config) {
  const auto tables = Field<int64_t>(stored, "tables");
  if (tables > std::ssize(config.tables))
    FailSetting(StrFormat("tables {}", tables), StrFormat("tables {}", config.tables.size()));
  for (int64_t t = 0; t < tables; ++t) {
    if (Next<std::string>(stored, "table") != "table") FailDamaged("table");
    const auto had = Field<int64_t>(stored, "rows");
    const int64_t has = config.tables[t].rows;
    RequireLines(stored, TableSettings(config, t), StrFormat("table rows {}", had),
                 StrFormat("table rows {}", has));
    if (has != kUnboundedRows && (had == kUnboundedRows || had > has)) {
      throw InputError(
          StrFormat("the store was made with rows {} in {}, which may grow but not shrink to {}",
                    had, TableLabel(config, t), has));
    }
  }
}

}  // namespace

std::string CheckpointText(const TbeConfig& config, bool offloading, const Progress& progress) {
  bool fits_version_1 = progress.ages.empty();
  std::string text = StrFormat("steps {}\n{}tables {}\n", progress.steps,
                               CommonSettings(config, offloading), config.tables.size());
  for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
    text += StrFormat("table rows {}{}", config.tables[t].rows, TableSettings(config, t));
    fits_version_1 &= !HasOwnRange(config, t);
  }
  for (const auto& [table, log] : progress.ages)
    text += StrFormat("ages {} {} {} {}\n", table, log.now, log.begin, log.end);
  return StrFormat("{}\n{}", fits_version_1 ? kVersion1 : kVersion2, text);
}

Progress ProgressOfCheckpoint(const std::string& text, const TbeConfig& config, bool offloading) {
  std::istringstream stored(text);
  std::string header;
  std::getline(stored, header);
  if (header != kVersion1 && header != kVersion2) FailHeader(header, "'recperf-tbe 1' and 2");
  Progress progress{Field<int64_t>(stored, "steps")};
  if (progress.steps < 0) FailDamaged("steps");
  RequireLines(stored >> std::ws, CommonSettings(config, offloading));
  RequireTables(stored, config);
  constexpr int64_t kMost = int64_t{1} << 60;
  while (!(stored >> std::ws).eof()) {
    const auto table = Field<int64_t>(stored, "ages");
    AgeLog& log = progress.ages[table];
    for (int64_t* value : {&log.now, &log.begin, &log.end}) {
      *value = Next<int64_t>(stored, "ages");
      if (*value < 0 || *value > kMost) FailDamaged("ages");
    }
    if (table < 0 || table >= std::ssize(config.tables) || log.begin > log.end) FailDamaged("ages");
  }
  return progress;
}

QuantizedModel ModelToQuantize(TbeConfig config, QuantizedPrecision precision) {
  config.optimizer = {.kind = OptimizerKind::kSgd};
  config.gpu = -1;
  for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
    config.tables[t].expire_after_steps.reset();
    if (precision == QuantizedPrecision::kInt4 && config.tables[t].dim % 2 != 0) {
      throw InputError(StrFormat("precision int4 needs an even dim, but {} has {}",
                                 TableLabel(config, t), config.tables[t].dim));
    }
  }
  return {Validated(std::move(config)), precision};
}

std::string QuantizedText(const QuantizedModel& model) {
  const TbeConfig& config = model.config;
  std::string text =
      StrFormat("{}\nprecision {}\nseed {}\nbounds_check {}\noutput_dtype {}\ntables {}\n",
                kQuantized, Name(model.precision), config.seed, Name(config.bounds_check),
                Name(config.output_dtype), config.tables.size());
  for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
    const TableConfig& table = config.tables[t];
    const InitRange range = InitRangeOf(config, t);
    text += StrFormat("rows {} dim {} pooling {} precision {} {} {} {}\n", table.rows, table.dim,
                      Name(table.pooling), Name(table.precision), range.lower, range.upper,
                      InQuotes(table.name));
  }
  text += StrFormat("features {}\n", config.feature_table_map.size());
  for (const int64_t table : config.feature_table_map) text += StrFormat("{}\n", table);
  return text;
}

QuantizedModel ReadQuantizedText(const std::string& text) {
  std::istringstream stored(text);
  std::string header;
  std::getline(stored, header);
  if (header != kQuantized) FailHeader(header, Quoted(kQuantized));
  const auto precision = Parse<QuantizedPrecision>(Field<std::string>(stored, "precision"));
  TbeConfig config{.seed = Field<uint64_t>(stored, "seed"),
                   .bounds_check = Parse<BoundsCheck>(Field<std::string>(stored, "bounds_check")),
                   .output_dtype = Parse<Precision>(Field<std::string>(stored, "output_dtype"))};
  for (auto left = Field<int64_t>(stored, "tables"); left > 0; --left) {
    config.tables.push_back({.rows = Field<int64_t>(stored, "rows"),
                             .dim = Field<int64_t>(stored, "dim"),
                             .pooling = Parse<Pooling>(Field<std::string>(stored, "pooling")),
                             .precision = Parse<Precision>(Field<std::string>(stored, "precision")),
                             .init_lower = NextFloat(stored, "initial range"),
                             .init_upper = NextFloat(stored, "initial range")});
    if (!(stored >> std::quoted(config.tables.back().name))) FailDamaged("name");
  }
  for (auto left = Field<int64_t>(stored, "features"); left > 0; --left)
    config.feature_table_map.push_back(Next<int64_t>(stored, "features"));
  return ModelToQuantize(std::move(config), precision);
}

}  // namespace recperf::internal
