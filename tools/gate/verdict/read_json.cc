#include "tools/gate/verdict/read_json.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/decoding.h"

namespace recperf::verdict {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostBytes = 256 << 20;
constexpr std::string_view kFormatKey = "recperf_verdict_format";

bool Has(const Json& json, const char* key) { return json.contains(key) && !json[key].is_null(); }

std::optional<double> NumberOf(const Json& json, const char* key) {
  return Has(json, key) ? std::optional(json[key].get<double>()) : std::nullopt;
}

std::optional<stats::Interval> IntervalOf(const Json& json) {
  if (!Has(json, "interval")) return std::nullopt;
  return stats::Interval{json["interval"].at(0), json["interval"].at(1)};
}

Verdict VerdictNamed(const std::string& name) {
  for (int i = 0; i <= static_cast<int>(Verdict::kUnchanged); ++i) {
    if (VerdictName(static_cast<Verdict>(i)) == name) return static_cast<Verdict>(i);
  }
  throw InputError(Quoted(name) + " is no verdict");
}

RowVerdict RowOf(const Json& json) {
  RowVerdict row{.name = json.at("name"),
                 .occurrence = json.value("occurrence", 0),
                 .verdict = VerdictNamed(json.at("verdict")),
                 .note = json.value("note", ""),
                 .base = NumberOf(json, "base"),
                 .next = NumberOf(json, "new"),
                 .change = NumberOf(json, "change"),
                 .interval = IntervalOf(json),
                 .detectable = NumberOf(json, "detectable")};
  for (const Json& counter : json.value("counters", Json::array())) {
    row.counters.push_back({counter.at("name"), NumberOf(counter, "base"), NumberOf(counter, "new"),
                            counter.at("worse")});
  }
  for (const Json& cause : json.value("causes", Json::array()))
    row.causes.push_back({cause.at("range"), cause.at("change_ns"), IntervalOf(cause)});
  for (const Json& stage : json.value("stages", Json::array()))
    row.stages.push_back({stage.at("name"), stage.at("base"), stage.at("new")});
  return row;
}

Comparison ComparisonOf(const Json& json) {
  if (json.at(kFormatKey) != 1) throw InputError("its format is later than 1; upgrade recperf");
  const auto texts = [&json](const char* key) {
    return json.value(key, std::vector<std::string>());
  };
  const std::string metric = json.at("metric");
  Comparison comparison{.base = json.at("base"),
                        .next = json.at("new"),
                        .metric = metric == "time"      ? Metric::kTime
                                  : metric == "speedup" ? Metric::kSpeedup
                                                        : Metric::kCountersOnly,
                        .threshold = json.at("threshold"),
                        .method = json.value("method", ""),
                        .not_comparable = texts("not_comparable"),
                        .failures = texts("failures"),
                        .warnings = texts("warnings"),
                        .notes = texts("notes")};
  if (!(comparison.threshold >= 0)) throw InputError("its threshold is negative");
  for (const Json& row : json.at("rows")) comparison.rows.push_back(RowOf(row));
  if (Has(json, "bisection"))
    comparison.bisection = {json["bisection"].at("placed"), json["bisection"].at("commits")};
  return comparison;
}

// Its first `size` bytes, as UTF-8.
std::string StartOf(const std::filesystem::path& path, size_t size) {
  std::string bytes(size, '\0');
  std::ifstream in(path, std::ios::binary);
  bytes.resize(in.read(bytes.data(), std::ssize(bytes)).gcount());
  std::string_view rest = bytes;
  return Decode(rest, EncodingOf(bytes));
}

}  // namespace

std::optional<Comparison> ReadVerdict(const std::filesystem::path& path) {
  // A result file is far larger, and may be a pipe. With sorted keys, ours follows the notes.
  constexpr size_t kStartBytes = 1 << 16;
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return std::nullopt;
  try {
    if (StartOf(path, kStartBytes).find(StrFormat("\"{}\"", kFormatKey)) == std::string::npos)
      return std::nullopt;
    const size_t size = std::filesystem::file_size(path);
    if (size > kMostBytes) throw InputError("it is a verdict of over 256 MiB");
    const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      if (depth > 16) throw InputError("it is nested too deeply");
      return true;
    };
    return ComparisonOf(Json::parse(StartOf(path, size), limit_depth));
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw InputError(StrFormat("{}: it is a damaged verdict: {}", path.string(),
                               what.substr(what.find(' ') + 1, 200)));
  } catch (const InputError& error) {
    throw InputError(StrFormat("{}: {}", path.string(), error.what()));
  }
}

}  // namespace recperf::verdict
