#include "tools/gate/results/json_text.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/decoding.h"

namespace recperf::results {
namespace {

constexpr int kMaxDepth = 64;
constexpr std::string_view kSpace = " \t\r\n";
constexpr size_t kNone = std::string_view::npos;

// Google Benchmark writes the first two; versions before 1.5 wrote the others.
constexpr std::array<std::string_view, 4> kNonFinite = {"NaN", "Infinity", "nan", "inf"};

std::string_view SkipSpace(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpace), text.size()));
}

// The first "{" that opens a line and a result file. A log line may begin with a brace too.
size_t FindResultStart(std::string_view text) {
  for (size_t at = text.find('{'); at != kNone; at = text.find('{', at + 1)) {
    const size_t before = at == 0 ? kNone : text.find_last_not_of(" \t", at - 1);
    if (before != kNone && text[before] != '\n' && text[before] != '\r') continue;
    const std::string_view key = SkipSpace(text.substr(at + 1));
    if (key.starts_with("\"context\"") || key.starts_with("\"benchmarks\"")) return at;
  }
  return kNone;
}

size_t FindStart(std::string_view text) {
  const size_t first = text.find_first_not_of(kSpace);
  if (first == kNone) {
    throw InputError("the file is empty, as when --benchmark_filter matches nothing");
  }
  if (const size_t at = FindResultStart(text); at != kNone) return at;
  if (text[first] == '{') return first;
  if (const size_t at = text.find("\n{"); at != kNone) return at + 1;
  const bool csv = text.find("iterations,real_time,cpu_time") != kNone;
  throw InputError(
      StrFormat("{}; write it with --benchmark_out=FILE --benchmark_out_format=json",
                csv ? "this is the CSV report, not JSON" : "this is not a JSON object"));
}

// Copies the string that opens at `at`, and returns where it ends. Google Benchmark escapes only
// some control characters.
size_t CopyString(std::string_view text, size_t at, std::string* json) {
  json->push_back(text[at++]);
  while (at < text.size()) {
    const char c = text[at++];
    if (static_cast<unsigned char>(c) < 0x20 && c != '\n') {
      *json += StrFormat("\\u{:04x}", static_cast<int>(c));
      continue;
    }
    json->push_back(c);
    if (c == '"') break;
    if (c == '\\' && at < text.size()) json->push_back(text[at++]);
  }
  return at;
}

// Quotes a non-finite number at `at`, if there is one, and returns its length.
size_t CopyNonFinite(std::string_view text, size_t at, std::string* json) {
  const size_t sign = text[at] == '-' ? 1 : 0;
  for (const std::string_view word : kNonFinite) {
    if (!text.substr(at + sign).starts_with(word)) continue;
    *json += StrFormat(R"("\u0000{}")", text.substr(at, sign + word.size()));
    return sign + word.size();
  }
  return 0;
}

// Copies the object that opens at `at`, and returns where it ends.
size_t CopyObject(std::string_view text, size_t at, std::string* json) {
  int depth = 0;
  while (at < text.size()) {
    const char c = text[at];
    if (c == '"') {
      at = CopyString(text, at, json);
      continue;
    }
    if (c == '-' || c == 'N' || c == 'n' || c == 'I' || c == 'i') {
      const size_t length = CopyNonFinite(text, at, json);
      at += length;
      if (length > 0) continue;
    }
    json->push_back(text[at++]);
    if ((c == '{' || c == '[') && ++depth > kMaxDepth) {
      throw InputError(StrFormat("the JSON is nested deeper than {} levels", kMaxDepth));
    }
    if ((c == '}' || c == ']') && --depth == 0) return at;
  }
  throw InputError("the JSON is truncated or unbalanced, as after a crash or a cancelled run");
}

}  // namespace

std::string ExtractJson(std::string_view bytes, std::vector<std::string>* warnings) {
  if (bytes.starts_with("\x1f\x8b")) throw InputError("the file is compressed; gunzip it first");
  const std::string decoded = Decode(bytes, EncodingOf(bytes));
  std::string_view text = decoded;
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const size_t start = FindStart(text);
  const std::string_view before = text.substr(0, start);
  if (!SkipSpace(before).empty()) warnings->emplace_back("ignored the text before the JSON");

  std::string json(std::ranges::count(before, '\n'), '\n');
  json.reserve(text.size());
  const std::string_view after = SkipSpace(text.substr(CopyObject(text, start, &json)));
  if (FindResultStart(after) != kNone) {
    throw InputError("the file holds several runs; put each in a file of its own in one folder");
  }
  if (after.starts_with(',') || after.starts_with(']') || after.starts_with('}')) {
    throw InputError("this is not one JSON object: more JSON follows its closing brace");
  }
  if (!after.empty()) warnings->emplace_back("ignored the text after the JSON");
  return json;
}

std::optional<double> QuotedNonFinite(std::string_view text) {
  if (!text.starts_with('\0')) return std::nullopt;
  if (text.ends_with("NaN") || text.ends_with("nan")) return NAN;
  return text.substr(1).starts_with('-') ? -INFINITY : INFINITY;
}

}  // namespace recperf::results
