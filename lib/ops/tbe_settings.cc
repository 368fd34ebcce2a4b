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

// These list every setting, once. They call visit(its name in Python, its field).
template <class Visit>
void VisitTable(TableConfig& table, const Visit& visit) {
  visit("rows", table.rows);
  visit("dim", table.dim);
  visit("name", table.name);
  visit("pooling", table.pooling);
  visit("precision", table.precision);
  visit("init_lower", table.init_lower);
  visit("init_upper", table.init_upper);
  visit("expire_after_steps", table.expire_after_steps);
}

// Those that a quantised TBE has too.
template <class Visit>
void VisitCacheAndStore(SsdConfig& ssd, const Visit& visit) {
  visit("directory", ssd.store.directory);
  visit("cache_rows", ssd.cache_rows);
  visit("cache_bytes", ssd.cache_bytes);
  visit("prefetch_depth", ssd.prefetch_depth);
  visit("cache_policy", ssd.cache_policy);
  visit("host_tier_rows", ssd.host_tier_rows);
  visit("pad_rows", ssd.pad_rows);
  visit("store", ssd.store.kind);
  visit("tuning", ssd.store.tuning);
  visit("shards", ssd.store.shards);
  visit("io_threads", ssd.store.io_threads);
  visit("write_buffer_bytes", ssd.store.write_buffer_bytes);
  visit("allow_direct_io", ssd.store.allow_direct_io);
  visit("allow_io_uring", ssd.store.allow_io_uring);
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
  visit("output_dtype", config.output_dtype);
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
  VisitCacheAndStore(ssd, visit);
  visit("enable_optimizer_offloading", ssd.enable_optimizer_offloading);
  visit("write_back", ssd.write_back);
  visit("read_only", ssd.store.read_only);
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
  // A table's dict is not converted as keywords are.
  if constexpr (std::is_same_v<T, float>) {
    if (value.isInt()) return FromPython(name, static_cast<double>(value.toInt()), field);
  }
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

template <class T>
void FromPython(const std::string& name, const IValue& value, std::optional<T>& field) {
  if (!value.isNone()) FromPython(name, value, field.emplace());
}

// Calls for VisitKeywords and VisitCacheAndStore.
auto AddingTo(std::vector<c10::Argument>& arguments) {
  return [&arguments](const char* name, const auto& field) {
    arguments.emplace_back(name, c10::OptionalType::create(ToPython(field).type()), std::nullopt,
                           IValue(), /*kwarg_only=*/true);
  };
}

auto ReadingFrom(const IValue*& next) {
  return [&next](const char* name, auto& field) { FromPython(name, *next++, field); };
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
  TORCH_CHECK_VALUE(dict.contains("rows") && !dict.at("rows").isNone(), label, " needs 'rows'");
  return table;
}

// DictType::create would not link under UBSan, which needs type information that libtorch hides.
c10::TypePtr TableType() { return IValue(NewDict()).type(); }

}  // namespace

std::vector<c10::Argument> SettingArguments(TbeSettings defaults) {
  std::vector<c10::Argument> arguments;
  arguments.emplace_back("tables", c10::ListType::create(TableType()));
  VisitKeywords(defaults, AddingTo(arguments));
  return arguments;
}

TbeSettings ReadSettings(TbeSettings defaults, c10::ArrayRef<IValue> values) {
  std::vector<TableConfig>& tables = defaults.config.tables;
  for (const IValue& table : values[0].toListRef()) {
    tables.push_back(ReadTable(tables.size(), table.toGenericDict()));
  }
  const IValue* next = &values[1];
  VisitKeywords(defaults, ReadingFrom(next));
  return defaults;
}

std::vector<c10::Argument> StoreArguments() {
  std::vector<c10::Argument> arguments;
  SsdConfig defaults;
  VisitCacheAndStore(defaults, AddingTo(arguments));
  return arguments;
}

std::optional<SsdConfig> ReadStoreSettings(c10::ArrayRef<IValue> values) {
  if (std::ranges::all_of(values, &IValue::isNone)) return std::nullopt;
  SsdConfig ssd;
  const IValue* next = values.data();
  VisitCacheAndStore(ssd, ReadingFrom(next));
  TORCH_CHECK_VALUE(!ssd.store.directory.empty(),
                    "cache_rows and the other settings of a store need a directory");
  return ssd;
}

c10::impl::GenericDict SettingsDict(TbeSettings settings) {
  const auto into = [](const c10::impl::GenericDict& dict) {
    return [&dict](const char* name, const auto& field) {
      if (IValue value = ToPython(field); !value.isNone()) dict.insert(name, std::move(value));
    };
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
