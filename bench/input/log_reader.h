// Streams the data rows of a delimited log. Not thread-safe. Throws as LineReader does.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/input/cell_splitter.h"
#include "bench/input/line_reader.h"
#include "bench/input/log_layout.h"
#include "bench/input/log_rows.h"

namespace recperf::bench {

class LogReader final : public LogRows {
 public:
  // `wanted` is as for DetectLayout. `notes` must outlive this object.
  LogReader(ByteStream bytes, const Cells& wanted, std::vector<std::string>& notes,
            LogFormat format = {.has_flags = false});

  const LogLayout& layout() const override { return layout_; }

  // Moves to the next row. Passes over empty lines, comments, titles, repeated headers and a total.
  bool Next() override;

  // At least one cell a column, valid until the next call of Next.
  const std::vector<std::string_view>& cells() const { return splitter_.cells(); }
  std::span<const std::string_view> CellsOf(size_t column) const override;
  int64_t line() const override { return record_line_; }

  bool LastLineIsOpen() const { return lines_.LastLineIsOpen(); }

 private:
  // Each kind gets one note, so that notes do not grow with the log.
  enum class Oddity { kComment, kHeader, kTotal, kTitle, kEmptyLine, kLongQuote, kOpenEnd };

  bool IsFirst(Oddity oddity);
  bool IsData();
  bool NextRecord();
  bool IsTotal() const;
  bool IsTitle() const;
  void CheckWidth();
  void CheckLastCell();

  std::vector<std::string>& notes_;
  LineReader lines_;
  const LogFormat format_;
  LogLayout layout_;
  CellSplitter splitter_;
  bool first_column_is_numeric_;
  int64_t lines_read_ = 0;
  int64_t record_line_ = 0;
  unsigned seen_oddities_ = 0;
  size_t last_cell_length_ = 0;  // Of the filled cells of the last column; npos if they differ.
  int64_t last_cells_ = 0;
};

}  // namespace recperf::bench
