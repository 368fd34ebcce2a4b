// Cuts lines into cells, following RFC 4180's quoting. Not thread-safe.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace recperf::bench {

class CellSplitter {
 public:
  enum class Result {
    kRecord,     // cells() holds a whole record.
    kOpenQuote,  // A quoted cell goes on in the next line.
    kBadQuote,   // A quote that spanned lines ended in the middle of a cell, or is over the limit.
  };

  // The separator " " stands for any run of spaces and tabs, and "" for a single column.
  CellSplitter(std::string separator, char quote)
      : separator_(std::move(separator)), quote_(quote) {}

  Result Feed(std::string_view line);

  // Unquoted and trimmed. They point into the last line or this object, until the next Feed.
  const std::vector<std::string_view>& cells() const { return cells_; }

 private:
  size_t FindSeparator(std::string_view text) const;
  std::string_view AfterSeparator(std::string_view text, size_t separator) const;
  bool ReadQuoted(std::string_view& rest);
  Result SplitQuoted(std::string_view rest);

  std::string separator_;
  char quote_;
  std::vector<std::string_view> cells_;
  std::string text_;          // The unquoted cells, joined.
  std::vector<size_t> ends_;  // Where each ends in text_.
  bool in_quotes_ = false;
};

}  // namespace recperf::bench
