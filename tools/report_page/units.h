// Numbers as a page sets them, to three significant digits. What is not finite is a dash.

#pragma once

#include <string>
#include <string_view>

#include "lib/support/units.h"

namespace recperf::report {

// Whether a value can be plotted and can form a ratio. The bounds keep axes clear of overflow.
inline bool IsPositive(double value) { return value > 1e-100 && value < 1e100; }

std::string Duration(double ns);                          // 1.25 ms
std::string Scaled(double value, std::string_view unit);  // 3.40 GB/s
std::string Factor(double ratio);                         // 2.10×
std::string Change(double fraction);                      // +4.2%
std::string Figure(double value);                         // A whole number in full.

// At most `most` characters, the last being an ellipsis if any were cut. REQUIRES: most > 0.
std::string Shortened(std::string_view text, size_t most);

}  // namespace recperf::report
