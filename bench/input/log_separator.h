// Finds the separator of a delimited log.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "bench/input/log_layout.h"

namespace recperf::bench {

struct LogRecord {
  int64_t line;                    // Where it starts, counted from 1.
  std::vector<std::string> cells;  // None if its quotes are broken.
};

struct SplitLines {
  std::string separator;  // As for CellSplitter.
  char quote = '"';
  std::vector<LogRecord> records;  // Without those that are empty.
  size_t width = 1;                // The usual number of cells.
  size_t regular = 0;              // How many records have that many.
};

// Splits lines[first...] at the given separator.
SplitLines SplitAt(const std::string& separator, std::span<const std::string> lines, size_t first,
                   const LogFormat& format);

// Splits them at the separator that gives most records the same width, and notes any tie.
SplitLines SplitAtBestSeparator(std::span<const std::string> lines, size_t first,
                                const LogFormat& format, std::vector<std::string>& notes);

// For lines of any length: splits them at the separator that most of them have, and notes which.
SplitLines SplitAtCommonestSeparator(std::span<const std::string> lines, size_t first,
                                     const LogFormat& format, std::vector<std::string>& notes);

// Such as "a tab", for a message.
std::string SeparatorName(const std::string& separator);

}  // namespace recperf::bench
