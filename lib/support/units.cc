#include "lib/support/units.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf {
namespace {

// Each unit is 1000 times the one before.
std::string InUnits(double value, int digits, std::initializer_list<const char*> units) {
  const double rounds_to_1000 = 1000 - 0.5 * std::pow(10, 3 - digits);
  const auto* unit = units.begin();
  for (; std::abs(value) >= rounds_to_1000 && unit + 1 != units.end(); ++unit) value /= 1000;
  return StrFormat("{} {}", FormatDigits(value, digits), *unit);
}

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

double TakeSuffix(std::string& text) {
  for (const auto& [letters, factor] : {std::pair{"kK", 1e3}, {"mM", 1e6}, {"bBgG", 1e9}}) {
    if (std::string_view(letters).find(text.back()) == std::string_view::npos) continue;
    text.pop_back();
    return factor;
  }
  return 1;
}

// Removes spaces, apostrophes and the like that stand before three digits.
void DropGroupMarks(std::string& text) {
  for (const std::string_view mark : {" ", "_", "'", "\u2019", "\u00a0", "\u202f"}) {
    for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at + 1)) {
      const std::string group = text.substr(at + mark.size(), 3);
      if (group.size() == 3 && std::ranges::all_of(group, IsDigit)) text.erase(at, mark.size());
    }
  }
}

// Leaves a point as the only mark. Returns false if the mark could be either kind, as in 1.250.
bool SettleMarks(std::string& text, bool whole) {
  const size_t last = text.find_last_of(".,");
  if (last == std::string::npos) return true;
  const char mark = text[last];
  const char other = mark == '.' ? ',' : '.';
  bool groups = std::ranges::count(text, mark) > 1;
  const bool could_group = last >= 1 && last <= 3 && text[0] != '0' && text.size() == last + 4 &&
                           std::ranges::all_of(text.substr(last + 1), IsDigit);
  if (could_group && !groups && text.find(other) == std::string::npos) {
    if (whole != (mark == ',')) return false;
    groups = whole;
  }
  if (groups) {
    if (text.size() == last + 4) std::erase(text, mark);
  } else {
    std::erase(text, other);
    std::ranges::replace(text, ',', '.');
  }
  return true;
}

}  // namespace

std::string FormatDigits(double value, int digits) {
  const double size = std::abs(value);
  if (!(size >= 0.1 && size < 1e6)) return StrFormat("{:.{}g}", value, digits);
  int decimals = digits - 1;
  while (decimals > 0 && size * std::pow(10, decimals) >= std::pow(10, digits) - 0.5) --decimals;
  return StrFormat("{:.{}f}", value, decimals);
}

std::string FormatNanoseconds(double ns, int digits, const char* micro) {
  return InUnits(ns, digits, {"ns", micro, "ms", "s"});
}

std::string FormatScaled(double value, std::string_view unit) {
  return InUnits(value, 3, {"", "k", "M", "G", "T", "P"}).append(unit);
}

std::string FormatRate(double per_second, std::string_view unit) {
  return FormatScaled(per_second, unit) + "/s";
}

std::string FormatCounter(double value, std::optional<double> other) {
  if (value == std::floor(value) && std::abs(value) < 1e15) return StrFormat("{:.0f}", value);
  const auto with = [](double number, int digits) { return StrFormat("{:.{}g}", number, digits); };
  int digits = 6;
  while (digits < 17 && other && with(value, digits) == with(*other, digits)) ++digits;
  return with(value, digits);
}

std::string WithoutTrailingZeros(std::string text) {
  const size_t point = text.find('.');
  if (point == std::string::npos) return text;
  const size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
  const size_t last = text.find_last_not_of('0', end - 1);
  const size_t begin = last == point ? point : last + 1;
  return text.erase(begin, end - begin);
}

std::optional<double> ParseQuantity(std::string text, bool whole) {
  if (text.empty()) return std::nullopt;
  const double factor = TakeSuffix(text);
  for (const std::string_view space : {" ", "\t", "\u00a0"}) {
    while (text.ends_with(space)) text.erase(text.size() - space.size());
  }
  DropGroupMarks(text);
  if (!SettleMarks(text, whole && factor == 1)) {
    throw InputError("could be read in two ways; write it without a mark for thousands");
  }
  if (text.starts_with('+')) text.erase(0, 1);
  const std::optional<double> number = ParseNumber<double>(text);
  return number ? std::optional(*number * factor) : std::nullopt;
}

std::optional<double> ParsePercent(std::string_view text) {
  if (!text.ends_with('%')) return std::nullopt;
  const std::optional<double> percent = ParseNumber<double>(text.substr(0, text.size() - 1));
  return percent ? std::optional(*percent / 100) : std::nullopt;
}

}  // namespace recperf
