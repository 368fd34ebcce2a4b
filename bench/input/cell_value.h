// What the text of one cell stands for.

#pragma once

#include <cstdint>
#include <string_view>

namespace recperf::bench {

struct CellValue {
  enum class Kind {
    kEmpty,
    kMissing,   // NaN, NULL, \N, #N/A and the like.
    kInteger,   // 31, 031, 0x1f, 31.0 or 3.1e+01; `integer` holds it.
    kFraction,  // 2.5
    kRounded,   // 1.23457E+17: a long id that lost digits as a floating-point number.
    kText,      // Anything else, bare hexadecimal and integers beyond 64 bits included.
  };

  Kind kind;
  uint64_t integer = 0;
  bool negative = false;
};

// REQUIRES: `cell` is trimmed.
CellValue ParseCell(std::string_view cell);

// Whether it is neither empty nor the mark of a missing value.
bool IsFilled(std::string_view cell);

// Whether it is a date or a time of day, in one of their common written forms.
bool IsDateOrTime(std::string_view cell);

// Whether the cell is a number in any usual notation, or a hexadecimal hash; so not a column name.
bool LooksNumeric(std::string_view cell);

}  // namespace recperf::bench
