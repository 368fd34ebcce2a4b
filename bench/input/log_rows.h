// The rows of an id log, whatever its format. Not thread-safe. Methods throw InputError, which does
// not name the file.

#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "bench/input/log_layout.h"

namespace recperf::bench {

class LogRows {
 public:
  virtual ~LogRows() = default;

  virtual const LogLayout& layout() const = 0;

  // False after the last row.
  virtual bool Next() = 0;
  // Says that no other column will be asked for. REQUIRES: Next has been called once.
  virtual void KeepOnly(const std::vector<size_t>& /*columns*/) {}

  // What the row has in a column: one cell, or any number if the format has lists. Valid until the
  // next call of Next.
  virtual std::span<const std::string_view> CellsOf(size_t column) const = 0;
  virtual int64_t line() const = 0;
};

}  // namespace recperf::bench
