#include "tools/report_page/units.h"

#include <cmath>

#include "lib/core/text.h"

namespace recperf::report {
namespace {

constexpr const char* kNoValue = "–";

}  // namespace

std::string Duration(double ns) {
  return std::isfinite(ns) ? FormatNanoseconds(ns, 3, "µs") : kNoValue;
}

std::string Scaled(double value, std::string_view unit) {
  return std::isfinite(value) ? FormatScaled(value, unit) : kNoValue;
}

std::string Factor(double ratio) {
  return std::isfinite(ratio) ? FormatDigits(ratio) + "×" : kNoValue;
}

std::string Change(double fraction) {
  if (!std::isfinite(fraction)) return kNoValue;
  if (fraction >= 10) return Factor(1 + fraction);
  return StrFormat("{}{:.1f}%", fraction < 0 ? "−" : "+", 100 * std::abs(fraction));
}

std::string Figure(double value) {
  if (!std::isfinite(value)) return kNoValue;
  const bool whole = value == std::floor(value) && std::abs(value) < 1e15;
  return whole ? StrFormat("{:.0f}", value) : FormatDigits(value);
}

std::string Shortened(std::string_view text, size_t most) {
  size_t characters = 0;
  size_t cut = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xc0) == 0x80) continue;  // Continues a UTF-8 character.
    if (++characters == most) cut = i;
  }
  return characters <= most ? std::string(text) : std::string(text.substr(0, cut)) + "…";
}

}  // namespace recperf::report
