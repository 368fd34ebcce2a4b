#include "bench/input/cell_splitter.h"

#include <algorithm>

#include "bench/input/line_reader.h"
#include "bench/input/log_text.h"

namespace recperf::bench {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::string_view SkipAny(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

}  // namespace

size_t CellSplitter::FindSeparator(std::string_view text) const {
  if (separator_.size() != 1) return separator_.empty() ? kNone : text.find(separator_);
  // Cells are too short for memchr to pay.
  const char one = separator_[0];
  const char other = one == ' ' ? '\t' : one;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == one || text[i] == other) return i;
  }
  return kNone;
}

std::string_view CellSplitter::AfterSeparator(std::string_view text, size_t separator) const {
  text.remove_prefix(separator + separator_.size());
  return separator_[0] == ' ' ? SkipAny(text, " \t") : text;
}

CellSplitter::Result CellSplitter::Feed(std::string_view line) {
  cells_.clear();
  if (separator_ == " ") line = Trim(line);
  if (in_quotes_ || line.find(quote_) != kNone) return SplitQuoted(line);
  for (size_t end = FindSeparator(line); end != kNone; end = FindSeparator(line)) {
    cells_.push_back(Trim(line.substr(0, end)));
    line = AfterSeparator(line, end);
  }
  cells_.push_back(Trim(line));
  return Result::kRecord;
}

// Moves a quoted cell's text from `rest` to text_. Returns whether the closing quote was found.
bool CellSplitter::ReadQuoted(std::string_view& rest) {
  for (size_t quote = rest.find(quote_); quote != kNone; quote = rest.find(quote_)) {
    const bool after_backslash = quote > 0 && rest[quote - 1] == '\\';
    text_ += rest.substr(0, quote);
    rest.remove_prefix(quote + 1);
    const auto cell_ends = [this](std::string_view text) {
      return text.empty() || FindSeparator(text.substr(0, separator_.size())) == 0;
    };
    // MySQL and Spark write \" for a quote. Before a separator it is a cell that ends in \.
    if (rest.starts_with(quote_) && !(after_backslash && cell_ends(rest.substr(1)))) {
      rest.remove_prefix(1);
    } else if (after_backslash && !cell_ends(rest)) {
      text_.pop_back();
    } else {
      return true;
    }
    text_ += quote_;
  }
  text_ += rest;
  text_ += '\n';
  return false;
}

CellSplitter::Result CellSplitter::SplitQuoted(std::string_view rest) {
  if (!in_quotes_) {
    text_.clear();
    ends_.clear();
  }
  while (true) {
    const bool spans_lines = in_quotes_;
    if (!in_quotes_ && SkipAny(rest, " ").starts_with(quote_)) {
      rest = SkipAny(rest, " ").substr(1);
      in_quotes_ = true;
    }
    if (in_quotes_ && !ReadQuoted(rest)) {
      in_quotes_ = text_.size() <= kMostLineBytes;
      return in_quotes_ ? Result::kOpenQuote : Result::kBadQuote;
    }
    in_quotes_ = false;
    const size_t end = FindSeparator(rest);
    // Two stray quotes would otherwise swallow the lines between them.
    if (spans_lines && !Trim(rest.substr(0, end)).empty()) return Result::kBadQuote;
    text_ += rest.substr(0, end);
    ends_.push_back(text_.size());
    if (end == kNone) break;
    rest = AfterSeparator(rest, end);
  }
  size_t begin = 0;
  for (const size_t end : ends_) {
    cells_.push_back(Trim(std::string_view(text_).substr(begin, end - begin)));
    begin = end;
  }
  return Result::kRecord;
}

}  // namespace recperf::bench
