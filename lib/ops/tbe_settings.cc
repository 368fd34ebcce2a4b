#include "lib/ops/tbe_settings.h"

#include <ATen/core/List.h>
#include <ATen/core/jit_type.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>

#include "lib/core/error.h"
#include "lib/tbe/names.h"

namespace recperf::internal {
namespace {

using c10::IValue;

// These two list every setting, once. They call visit(its name in Python, its field).
template <class Visit>
void VisitTable(TableConfig& table, const Visit& visit) {
  visit("rows", table.rows);
  visit("dim", table.dim);
  visit("name", table.name);
  visit("pooling", table.pooling);
  visit("precision", table.precision);
}

template <class Visit>
void VisitKeywords(TbeSettings& settings, const Visit& visit) {
  TbeConfig& config = settings.config;
  OptimizerConfig& optimizer = config.optimizer;
  visit("feature_table_map", config.feature_table_map);
  visit("seed", config.seed);
  visit("init_lower", config.init_lower);
  visit("init_upper", config.init_upper);
  visit("stochastic_rounding", config.stochastic_rounding);
  visit("bounds_check", config.bounds_check);
  visit("gpu", config.gpu);
  visit("optimizer", optimizer.kind);
  visit("learning_rate", optimizer.learning_rate);
  visit("eps", optimizer.eps);
  visit("beta1", optimizer.beta1);
  visit("beta2", optimizer.beta2);
  visit("weight_decay", optimizer.weight_decay);
  visit("weight_decay_mode", optimizer.weight_decay_mode);
  visit("max_norm", optimizer.max_norm);
  visit("gradient_clipping", optimizer.gradient_clipping);
  visit("max_gradient", optimizer.max_gradient);
  visit("momentum1_precision", optimizer.momentum1_precision);
  visit("momentum2_precision", optimizer.momentum2_precision);
  if (!settings.ssd) return visit("pages", settings.pages);

  SsdConfig& ssd = *settings.ssd;
  visit("directory", ssd.store.directory);
  visit("cache_rows", ssd.cache_rows);
  visit("enable_optimizer_offloading", ssd.enable_optimizer_offloading);
  visit("prefetch_depth", ssd.prefetch_depth);
  visit("write_back", ssd.write_back);
  visit("cache_policy", ssd.cache_policy);
  visit("host_tier_rows", ssd.host_tier_rows);
  visit("store", ssd.store.kind);
  visit("tuning", ssd.store.tuning);
  visit("shards", ssd.store.shards);
  visit("io_threads", ssd.store.io_threads);
  visit("write_buffer_bytes", ssd.store.write_buffer_bytes);
  visit("allow_direct_io", ssd.store.allow_direct_io);
  visit("allow_io_uring", ssd.store.allow_io_uring);
}

// A seed above 2^63 - 1 is the negative int with the same bits.
template <class T>
IValue ToPython(const T& field) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(Name(field));
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    return field.string();
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return static_cast<int64_t>(field);
  } else {
    return field;
  }
}

template <class T>
void FromPython(const std::string& name, const IValue& value, T& field) {
  if (value.isNone()) return;
  const c10::TypePtr type = ToPython(field).type();
  TORCH_CHECK_TYPE(*value.type() == *type, name, " must be of type ", type->repr_str(), ", not ",
                   value.type()->repr_str());
  if constexpr (std::is_enum_v<T>) {
    try {
      field = Parse<T>(value.toStringRef());
    } catch (const InputError& error) {
      TORCH_CHECK_VALUE(false, name, ": ", error.what());
    }
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    field = value.toStringRef();
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    field = static_cast<T>(value.toInt());
  } else {
    field = value.to<T>();
  }
}

TableConfig ReadTable(size_t index, const c10::impl::GenericDict& dict) {
  const std::string label = "tables[" + std::to_string(index) + "]";
  TableConfig table;
  std::vector<std::string> known;
  VisitTable(table, [&](const char* name, auto& field) {
    known.emplace_back(name);
    if (dict.contains(name)) FromPython(label + "['" + name + "']", dict.at(name), field);
  });
  for (const auto& entry : dict) {
    TORCH_CHECK_VALUE(std::ranges::count(known, entry.key().toStringRef()) > 0, label,
                      " has the unknown setting '", entry.key().toStringRef(),
                      "'; a table's settings are ", c10::Join(", ", known));
  }
  return table;
}

c10::TypePtr TableType() {
  return c10::DictType::create(c10::StringType::get(), c10::AnyType::get());
}

}  // namespace

std::vector<c10::Argument> SettingArguments(TbeSettings defaults) {
  std::vector<c10::Argument> arguments;
  arguments.emplace_back("tables", c10::ListType::create(TableType()));
  VisitKeywords(defaults, [&](const char* name, const auto& field) {
    arguments.emplace_back(name, c10::OptionalType::create(ToPython(field).type()), std::nullopt,
                           IValue(), /*kwarg_only=*/true);
  });
  return arguments;
}

TbeSettings ReadSettings(TbeSettings defaults, c10::ArrayRef<IValue> values) {
  std::vector<TableConfig>& tables = defaults.config.tables;
  for (const IValue& table : values[0].toListRef()) {
    tables.push_back(ReadTable(tables.size(), table.toGenericDict()));
  }
  size_t next = 1;
  VisitKeywords(defaults,
                [&](const char* name, auto& field) { FromPython(name, values[next++], field); });
  return defaults;
}

c10::impl::GenericDict SettingsDict(TbeSettings settings) {
  const auto into = [](const c10::impl::GenericDict& dict) {
    return [&dict](const char* name, const auto& field) { dict.insert(name, ToPython(field)); };
  };
  const c10::impl::GenericList tables(TableType());
  for (TableConfig& table : settings.config.tables) {
    const c10::impl::GenericDict dict = NewDict();
    VisitTable(table, into(dict));
    tables.emplace_back(dict);
  }
  c10::impl::GenericDict dict = NewDict();
  dict.insert("tables", tables);
  VisitKeywords(settings, into(dict));
  return dict;
}

}  // namespace recperf::internal
