#include <nlohmann/json.hpp>

#include "tools/gate/verdict/render.h"

namespace recperf::verdict {
namespace {

using Json = nlohmann::ordered_json;

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(); }

const char* MetricName(Metric metric) {
  return metric == Metric::kTime ? "time" : metric == Metric::kSpeedup ? "speedup" : "counters";
}

Json OrNull(std::optional<stats::Interval> interval) {
  return interval ? Json::array({interval->low, interval->high}) : Json();
}

Json RowJson(const RowVerdict& row) {
  Json json;
  json["name"] = row.name;
  json["occurrence"] = row.occurrence;
  json["verdict"] = VerdictName(row.verdict);
  json["note"] = row.note;
  json["base"] = OrNull(row.base);
  json["new"] = OrNull(row.next);
  json["change"] = OrNull(row.change);
  json["interval"] = OrNull(row.interval);
  json["p"] = OrNull(row.p);
  json["cpu_change"] = OrNull(row.cpu_change);
  json["spread"] = OrNull(row.spread);
  json["base_count"] = row.base_count;
  json["new_count"] = row.next_count;
  Json& counters = json["counters"] = Json::array();
  for (const CounterChange& counter : row.counters) {
    counters.push_back({{"name", counter.name},
                        {"base", OrNull(counter.base)},
                        {"new", OrNull(counter.next)},
                        {"worse", counter.worse}});
  }
  json["detectable"] = OrNull(row.detectable);
  Json& causes = json["causes"] = Json::array();
  for (const Cause& cause : row.causes) {
    causes.push_back({{"range", cause.range},
                      {"change_ns", cause.change_ns},
                      {"interval", OrNull(cause.interval)}});
  }
  Json& stages = json["stages"] = Json::array();
  for (const StageChange& stage : row.stages)
    stages.push_back({{"name", stage.name}, {"base", stage.base_ns}, {"new", stage.next_ns}});
  return json;
}

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace

std::string RenderJson(const Comparison& comparison) {
  Json head;
  head["recperf_verdict_format"] = 1;
  head["exit_code"] = ExitCode(comparison);
  head["base"] = comparison.base;
  head["new"] = comparison.next;
  head["metric"] = MetricName(comparison.metric);
  head["threshold"] = comparison.threshold;
  head["method"] = comparison.method;
  head["failures"] = comparison.failures;
  head["not_comparable"] = comparison.not_comparable;
  head["warnings"] = comparison.warnings;
  head["notes"] = comparison.notes;
  if (const auto& found = comparison.bisection)
    head["bisection"] = {{"placed", found->placed}, {"commits", found->commits}};

  // Benchmarks are written one a line, which suits grep and spares building one large tree.
  std::string text = Dump(head, 2);
  text.resize(text.rfind("\n}"));
  text += ",\n  \"rows\": [";
  const char* separator = "\n    ";
  for (const RowVerdict& row : comparison.rows) {
    text += separator + Dump(RowJson(row), -1);
    separator = ",\n    ";
  }
  return text + "\n  ]\n}\n";
}

}  // namespace recperf::verdict
