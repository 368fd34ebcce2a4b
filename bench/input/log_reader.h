// Streams the data rows of a delimited log. Not thread-safe. Throws as LineReader does.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/input/cell_splitter.h"
#include "bench/input/line_reader.h"
#include "bench/input/log_layout.h"

namespace recperf::bench {

class LogReader {
 public:
  // `wanted` is as for DetectLayout. `notes` must outlive this object.
  LogReader(ByteStream bytes, const Cells& wanted, std::vector<std::string>& notes);

  const LogLayout& layout() const { return layout_; }

  // Moves to the next row. Passes over empty lines, comments, titles, repeated headers and a total.
  bool Next();

  // At least one cell a column, valid until the next call of Next.
  const std::vector<std::string_view>& cells() const { return splitter_.cells(); }
  int64_t line() const { return record_line_; }

  bool LastLineIsOpen() const { return lines_.LastLineIsOpen(); }

 private:
  std::optional<std::string_view> NextLine();
  bool NextRecord();
  bool IsTotal() const;
  bool IsTitle() const;
  void CheckWidth();
  void CheckLastCell();

  std::vector<std::string>& notes_;
  LineReader lines_;
  std::vector<std::string> first_lines_;
  LogLayout layout_;
  CellSplitter splitter_;
  bool first_column_is_numeric_;
  int64_t lines_read_;
  int64_t record_line_ = 0;
  int64_t comments_ = 0;
  int64_t titles_ = 0;
  int64_t repeated_headers_ = 0;
  size_t last_cell_length_ = 0;  // Of the filled cells of the last column; npos if they differ.
  int64_t last_cells_ = 0;
};

}  // namespace recperf::bench
