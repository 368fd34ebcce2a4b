// Works out from a log's first lines how it is laid out.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace recperf::bench {

using Cells = std::vector<std::string>;

// What the user's flags say about a log.
struct LogFormat {
  std::string list_separator;  // Between the ids of a cell; " " stands for any run of spaces.
  bool bag_per_line = false;   // Lines have any number of cells, which form one column.
  int64_t header_line = -1;    // 0 if there is no header; -1 leaves that to be worked out.
  bool no_quotes = false;
  // False for a file that those flags do not apply to. Messages then leave them out.
  bool has_flags = true;

  std::string Remedy(const std::string& text) const { return has_flags ? "; " + text : ""; }
};

struct LogLayout {
  std::string separator;  // As for CellSplitter.
  char quote = '"';
  Cells names;  // One a column. Columns of a log without names have their numbers.
  bool has_header = false;
  int64_t first_data_line = 1;  // Counted from 1.
  std::vector<Cells> sample;    // The first rows of data, each as wide as `names`.
};

// `wanted` are the column names or numbers that the user gave: a line that holds such a name is the
// header. Adds its assumptions to `notes`. Throws InputError if the lines hold no table, or it
// cannot be told whether there is a header.
LogLayout DetectLayout(const std::vector<std::string>& lines, const Cells& wanted,
                       const LogFormat& format, std::vector<std::string>& notes);

}  // namespace recperf::bench
