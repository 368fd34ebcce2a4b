// Quantities as people read and write them.

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace recperf {

// With that many significant digits, or with all those of its whole part.
std::string FormatDigits(double value, int digits = 3);

std::string FormatNanoseconds(double ns, int digits = 3, const char* micro = "us");  // 12.3 us
inline std::string FormatSeconds(double seconds) { return FormatNanoseconds(seconds * 1e9); }
std::string FormatScaled(double value, std::string_view unit);     // 3.40 kIOPS
std::string FormatRate(double per_second, std::string_view unit);  // 4.56 GB/s
inline std::string FormatBytes(double bytes) { return FormatScaled(bytes, "B"); }

// With no more digits than tell it from `other`, but at least six.
std::string FormatCounter(double value, std::optional<double> other);

// Result files keep Highway's name for a SIMD target. This is the one that people know.
inline std::string SimdName(const std::string& target) {
  return target == "AVX3" ? "AVX-512" : target;
}

// Without the zeros that end a fraction: "2.50 ms" gives "2.5 ms".
std::string WithoutTrailingZeros(std::string text);

// Reads 2500000, 2,500,000, 2_500_000, 2.5e6 or 2.5M, and 2.5 or 2,5; nothing if `text` is no
// number. `whole` says that a count is expected, so that 1,250 is one. Throws InputError for a mark
// that could stand for thousands or for the decimal point.
std::optional<double> ParseQuantity(std::string text, bool whole);

// "5%" gives 0.05; nothing if `text` is not a number and a percent sign.
std::optional<double> ParsePercent(std::string_view text);

}  // namespace recperf
