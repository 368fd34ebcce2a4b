#include "bench/input/cell_value.h"

#include <algorithm>
#include <regex>
#include <string>

#include "bench/input/log_text.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using Kind = CellValue::Kind;
constexpr size_t kNone = std::string_view::npos;

bool IsMissing(std::string_view cell) {
  static constexpr std::string_view kMarks[] = {
      "NaN",  "nan",  "NAN",  "NA",    "N/A",   "n/a",     "<NA>",   "\\N",     "NULL",   "null",
      "Null", "None", "#N/A", "#REF!", "#NUM!", "#DIV/0!", "#NAME?", "#VALUE!", "#NULL!", "(null)"};
  return std::ranges::find(kMarks, cell) != std::end(kMarks);
}

// Works on the digits, not on a double, which would round long ids.
CellValue ParseFloatingPoint(std::string_view text) {
  const size_t e = text.find_first_of("eE");
  const size_t point = text.substr(0, e).find('.');
  int16_t exponent = 0;
  if (e != kNone) {
    std::string_view power = text.substr(e + 1);
    // Without a point or a sign, 1234e567 is a hexadecimal hash.
    if (point == kNone && !power.starts_with('+') && !power.starts_with('-')) return {Kind::kText};
    if (power.starts_with('+')) power.remove_prefix(1);
    const std::optional<int16_t> parsed = ParseNumber<int16_t>(power);
    if (!parsed) return {Kind::kText};
    exponent = *parsed;
  } else if (point == kNone) {
    return {Kind::kText};
  }
  std::string digits(text.substr(0, e));
  if (point != kNone) digits.erase(point, 1);
  if (digits.empty() || !std::ranges::all_of(digits, IsDigit)) return {Kind::kText};

  const auto whole = static_cast<size_t>(
      std::max<int64_t>(static_cast<int64_t>(std::min(point, digits.size())) + exponent, 0));
  if (digits.find_first_not_of('0', whole) != kNone) return {Kind::kFraction};
  const bool padded = whole > digits.size();
  digits.resize(whole, '0');
  const uint64_t value = whole == 0 ? 0 : ParseNumber<uint64_t>(digits).value_or(UINT64_MAX);
  // Spreadsheets shorten numbers from 12 digits on, and a double is exact below 2^53.
  const uint64_t exact_below = padded ? 100'000'000'000 : uint64_t{1} << 53;
  if (value >= exact_below) return {Kind::kRounded};
  return {Kind::kInteger, value};
}

}  // namespace

CellValue ParseCell(std::string_view cell) {
  if (cell.empty()) return {Kind::kEmpty};
  const bool negative = cell.front() == '-';
  if (!IsDigit(cell.front()) && cell.front() != '.') {
    if (!negative && cell.front() != '+') return {IsMissing(cell) ? Kind::kMissing : Kind::kText};
    cell.remove_prefix(1);
  }
  CellValue value{Kind::kInteger};
  if (cell.starts_with("0x") || cell.starts_with("0X")) {
    const std::optional<uint64_t> hexadecimal = ParseNumber<uint64_t>(cell.substr(2), 16);
    if (!hexadecimal) return {Kind::kText};
    value.integer = *hexadecimal;
  } else if (const std::optional<uint64_t> decimal = ParseNumber<uint64_t>(cell)) {
    value.integer = *decimal;
  } else {
    const bool has_mark =
        std::ranges::any_of(cell, [](char c) { return c == '.' || c == '+' || c == '-'; });
    value = has_mark ? ParseFloatingPoint(cell) : CellValue{Kind::kText};
  }
  value.negative = negative && value.integer != 0;
  return value;
}

bool IsFilled(std::string_view cell) {
  const Kind kind = ParseCell(cell).kind;
  return kind != Kind::kEmpty && kind != Kind::kMissing;
}

bool IsDateOrTime(std::string_view cell) {
  constexpr size_t kLongest = 64;
  if (cell.size() > kLongest) return false;
  static const std::regex kForms = [] {
    const std::string part = R"([0-3]?\d)";
    const std::string year = R"((19|20)\d\d)";
    const std::string month = R"((jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?)";
    const std::string zone = R"(( ?(z|[a-z]{3,4})?([+-]\d\d:?(\d\d)?)?))";
    const std::string time = R"([0-2]?\d:[0-5]\d(:[0-6]\d([.,]\d+)?)?( ?[ap]m)?)" + zone;
    const std::string date = StrFormat(
        R"(({1}[-/.]{0}[-/.]{0}|{0}[-/. ]{0}[-/.,] ?{1}|{0}/{0}/\d\d|{0}[-/ ]{2}[-/ ]({1}|\d\d)|)"
        "{2} +{0},?( {1})?)",
        part, year, month);
    return std::regex(
        StrFormat(
            R"(\[?(([a-z]{{3,9}},? )?{0}((t|:|,? +){1}( {2})?)?|{1}|{2}\d{{4}}t\d{{4,6}}{3})\]?)",
            date, time, year, zone),
        std::regex::icase);
  }();
  return std::regex_match(cell.begin(), cell.end(), kForms);
}

bool LooksNumeric(std::string_view cell) {
  if (!std::ranges::any_of(cell, IsDigit)) return false;
  constexpr size_t kShortestHash = 6;
  return ParseCell(cell).kind != Kind::kText ||
         cell.find_first_not_of("0123456789.,' +-\u00a0") == kNone ||
         (cell.size() >= kShortestHash &&
          cell.find_first_not_of("0123456789abcdefABCDEF-") == kNone);
}

}  // namespace recperf::bench
