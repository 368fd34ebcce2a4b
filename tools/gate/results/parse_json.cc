#include "tools/gate/results/parse_json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/gate/results/json_text.h"
#include "tools/gate/results/row_builder.h"

namespace recperf::results {
namespace {

using Json = nlohmann::json;

// Numbers that describe an entry. Every other number is a counter.
constexpr std::array<std::string_view, 8> kNotCounters = {
    "family_index", "per_family_instance_index",
    "repetitions",  "repetition_index",
    "threads",      "iterations",
    "real_time",    "cpu_time"};

std::optional<double> AsNumber(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return QuotedNonFinite(value.get_ref<const std::string&>());
  return std::nullopt;
}

// Tools such as jq rewrite NaN as null.
std::optional<double> Number(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) return std::nullopt;
  if (found->is_null()) return NAN;
  if (const std::optional<double> number = AsNumber(*found)) return number;
  throw InputError(StrFormat("\"{}\" is not a number", key));
}

int64_t Integer(const Json& object, const char* key, int64_t absent) {
  const double number = Number(object, key).value_or(NAN);
  return std::abs(number) < 0x1p62 ? static_cast<int64_t>(number) : absent;
}

// A field that is no number, or null. A number under its name is a user's counter.
const Json* Field(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() || AsNumber(*found) ? nullptr : &*found;
}

std::string Text(const Json& object, const char* key) {
  const Json* field = Field(object, key);
  if (field == nullptr) return "";
  if (!field->is_string()) throw InputError(StrFormat("\"{}\" is not a string", key));
  return field->get<std::string>();
}

bool IsSet(const Json& object, const char* key) {
  const Json* field = Field(object, key);
  if (field == nullptr) return false;
  if (!field->is_boolean()) throw InputError(StrFormat("\"{}\" is not true or false", key));
  return field->get<bool>();
}

double NanosecondsPer(const std::string& unit) {
  if (unit == "ns") return 1;
  if (unit == "us") return 1e3;
  if (unit == "ms") return 1e6;
  if (unit == "s") return 1e9;
  throw InputError(StrFormat("\"time_unit\" is '{}', not ns, us, ms or s", unit));
}

void ReadName(const Json& object, Entry* entry) {
  entry->name = Text(object, "run_name");
  const bool has_run_name = !entry->name.empty();
  if (!has_run_name) entry->name = Text(object, "name");
  if (entry->name.empty()) throw InputError("it has no name");
  if (entry->name.size() > 4096) throw InputError("its name is longer than 4096 bytes");

  const std::string run_type = Text(object, "run_type");
  if (run_type == "iteration") return;
  entry->aggregate = Text(object, "aggregate_name");
  // Old versions mark an aggregate only by the end of its name.
  const std::string name = Text(object, "name");
  for (const std::string known : {"mean", "median", "stddev", "cv", "BigO", "RMS"}) {
    if (!name.ends_with("_" + known) || (has_run_name && name == entry->name)) continue;
    entry->aggregate = known;
    if (!has_run_name) entry->name.resize(name.size() - known.size() - 1);
  }
  if (run_type == "aggregate" && entry->aggregate.empty()) entry->aggregate = "unknown";
}

// The tool that wrote this entry, if it is another that has a "benchmarks" list.
const char* ForeignWriter(const Json& entry) {
  if (entry.contains("real_time")) return nullptr;
  if (entry.contains("stats") && entry["stats"].is_object()) return "pytest-benchmark";
  return entry.contains("states") && entry.contains("axes") ? "NVBench" : nullptr;
}

// Google Benchmark writes an entry's fields, then the user's counters under any names, and then the
// label. So a key can come twice, and a parser that keeps the last takes a counter for the time.
class RepeatedKeys {
 public:
  void StartEntry() { seen_.clear(); }

  bool Keeps(const std::string& key) {
    if (seen_.insert(key).second) return true;
    repeated_.insert(key);
    return key == "label";
  }

  void Warn(std::vector<std::string>* warnings) const {
    for (const std::string& key : repeated_) {
      warnings->push_back(
          StrFormat("the counter {} is named like a built-in field, and is left out", key));
    }
  }

 private:
  std::set<std::string> seen_;
  std::set<std::string> repeated_;
};

void AddEntry(const Json& object, RowBuilder* rows) {
  if (!object.is_object()) throw InputError("it is not an object");
  Entry entry;
  ReadName(object, &entry);
  if (!entry.aggregate.empty() && entry.aggregate != "mean" && entry.aggregate != "stddev") return;
  entry.index = {Integer(object, "family_index", -1),
                 Integer(object, "per_family_instance_index", -1)};
  entry.repetitions = Integer(object, "repetitions", 1);
  entry.repetition_index = Integer(object, "repetition_index", -1);
  entry.label = Text(object, "label");
  if (IsSet(object, "error_occurred")) {
    entry.status = RowStatus::kFailed;
    entry.message = Text(object, "error_message");
  } else if (IsSet(object, "skipped")) {
    entry.status = RowStatus::kSkipped;
    entry.message = Text(object, "skip_message");
  } else {
    const std::optional<double> real_time = Number(object, "real_time");
    if (!real_time) throw InputError(StrFormat("{} has no \"real_time\"", entry.name));
    const double scale = NanosecondsPer(Text(object, "time_unit"));
    entry.real_ns = *real_time * scale;
    entry.cpu_ns = Number(object, "cpu_time").value_or(NAN) * scale;
    for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
      if (std::ranges::find(kNotCounters, key) != kNotCounters.end()) continue;
      if (const std::optional<double> number = AsNumber(value)) entry.counters[key] = *number;
    }
  }
  rows->Add(std::move(entry));
}

// Some tools rewrite 8 as 8.0, which must not look like another machine.
Json WithWholeNumbers(Json value) {
  if (value.is_structured()) {
    for (Json& element : value) element = WithWholeNumbers(std::move(element));
  } else if (value.is_number_float()) {
    const double number = value.get<double>();
    if (number == std::trunc(number) && std::abs(number) < 0x1p53)
      return static_cast<int64_t>(number);
  }
  return value;
}

void ReadContext(const Json& root, ResultFile* file) {
  const auto context = root.find("context");
  if (context == root.end() || context->is_null()) return;
  if (!context->is_object()) throw InputError("\"context\" is not an object");
  for (const auto& [key, value] : context->get_ref<const Json::object_t&>()) {
    file->context[key] =
        value.is_string() ? value.get<std::string>() : WithWholeNumbers(value).dump();
  }
}

}  // namespace

void ParseJson(const std::string& json, ResultFile* file) {
  RowBuilder rows;
  RepeatedKeys keys;
  bool in_benchmarks = false;
  int lists = 0;
  int64_t entries = 0;
  // Each entry is dropped once it is read, so that a large file never becomes a tree.
  const auto on_value = [&](int depth, Json::parse_event_t event, Json& value) {
    using Event = Json::parse_event_t;
    if (depth == 1 && event == Event::key) {
      in_benchmarks = value == "benchmarks";
      if (in_benchmarks && ++lists > 1) throw InputError("\"benchmarks\" appears twice");
      return in_benchmarks || value == "context";
    }
    if (depth == 1 && in_benchmarks && event == Event::object_start) {
      throw InputError("\"benchmarks\" is not a list");
    }
    if (in_benchmarks && depth == 2 && event == Event::object_start) keys.StartEntry();
    if (in_benchmarks && depth == 3 && event == Event::key) {
      return keys.Keeps(value.get_ref<const std::string&>());
    }
    const bool ends =
        event == Event::object_end || event == Event::array_end || event == Event::value;
    if (depth != 2 || !in_benchmarks || !ends) return true;
    ++entries;
    if (const char* writer = ForeignWriter(value)) {
      throw InputError(StrFormat(
          "these are results of {}, and only Google Benchmark's JSON can be read", writer));
    }
    try {
      AddEntry(value, &rows);
    } catch (const InputError& error) {
      throw InputError(StrFormat("entry {} of \"benchmarks\": {}", entries, error.what()));
    }
    return false;
  };

  try {
    ReadContext(Json::parse(json, on_value), file);
  } catch (const Json::exception& error) {
    // The message opens with an id in brackets and ends with all that was read last.
    const std::string_view message = error.what();
    throw InputError(
        StrFormat("this is not valid JSON: {}", message.substr(message.find(' ') + 1, 240)));
  }
  if (lists == 0) throw InputError("it has no \"benchmarks\" list, so it is no result file");
  keys.Warn(&file->warnings);
  file->rows = std::move(rows).Finish(&file->warnings);
  if (file->rows.empty()) throw InputError("its \"benchmarks\" list holds no benchmark");
}

}  // namespace recperf::results
