#include "bench/input/log_reader.h"

#include <algorithm>
#include <span>
#include <utility>

#include "bench/input/cell_value.h"
#include "bench/input/log_separator.h"
#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {

LogReader::LogReader(ByteStream bytes, const Cells& wanted, std::vector<std::string>& notes,
                     LogFormat format)
    : notes_(notes),
      lines_(std::move(bytes)),
      format_(std::move(format)),
      layout_(DetectLayout(lines_.PeekFirstLines(), wanted, format_, notes)),
      splitter_(layout_.separator, layout_.quote),
      first_column_is_numeric_(!layout_.sample.empty() &&
                               std::ranges::any_of(layout_.sample.front().front(), IsDigit)) {
  for (; lines_read_ + 1 < layout_.first_data_line; ++lines_read_) lines_.Next();
}

std::span<const std::string_view> LogReader::CellsOf(size_t column) const {
  return format_.bag_per_line ? cells() : std::span(cells()).subspan(column, 1);
}

bool LogReader::IsFirst(Oddity oddity) {
  const unsigned bit = 1U << static_cast<unsigned>(oddity);
  return (std::exchange(seen_oddities_, seen_oddities_ | bit) & bit) == 0;
}

bool LogReader::NextRecord() {
  record_line_ = lines_read_ + 1;
  const auto remedy = [this] { return format_.Remedy("if quotes mean nothing, give --no-quotes"); };
  while (const std::optional<std::string_view> line = lines_.Next()) {
    ++lines_read_;
    const CellSplitter::Result result = splitter_.Feed(*line);
    if (result == CellSplitter::Result::kOpenQuote) continue;
    if (result == CellSplitter::Result::kBadQuote) {
      throw InputError(
          StrFormat("the quote that opens in line {} runs on to line {}; close or remove it{}",
                    record_line_, lines_read_, remedy()));
    }
    if (lines_read_ > record_line_ && IsFirst(Oddity::kLongQuote)) {
      notes_.push_back(StrFormat("took lines that a quote spans as one row, first lines {} to {}{}",
                                 record_line_, lines_read_, remedy()));
    }
    return true;
  }
  if (lines_read_ < record_line_) return false;
  throw InputError(StrFormat("it is cut off, or the quote that opens in line {} is never closed{}",
                             record_line_, remedy()));
}

bool LogReader::IsTotal() const {
  const std::string_view first = cells().front();
  if (!first_column_is_numeric_ || first.empty() || std::ranges::any_of(first, IsDigit)) {
    return false;
  }
  const std::string word = FoldName(BareName(first));
  return word == "total" || word == "totals" || word == "grandtotal" || word == "sum";
}

// Such as the title of the second of two files that were joined.
bool LogReader::IsTitle() const {
  const std::string_view first = cells().front();
  return first_column_is_numeric_ && layout_.names.size() > 1 && first.find(' ') != first.npos &&
         std::ranges::none_of(first, IsDigit) &&
         std::ranges::all_of(std::span(cells()).subspan(1), &std::string_view::empty);
}

void LogReader::CheckWidth() {
  const size_t width = layout_.names.size();
  const size_t found = cells().size();
  if (found >= width && std::all_of(cells().begin() + static_cast<ptrdiff_t>(width), cells().end(),
                                    [](std::string_view cell) { return cell.empty(); })) {
    return;
  }
  const bool cut_off = found < width && !lines_.Next();
  throw InputError(StrFormat("{}line {} has {} cell{} where the others have {}, separated by {}{}",
                             cut_off ? "it is cut off: " : "", record_line_, found,
                             found == 1 ? "" : "s", width, SeparatorName(layout_.separator),
                             format_.Remedy("if each line is a bag, give --bag-per-line")));
}

// A file that is cut inside its last cell looks whole, unless such cells all have one length, as
// hashes and times do.
void LogReader::CheckLastCell() {
  constexpr size_t kShortestHash = 8;
  constexpr int64_t kEnoughCells = 20;
  const std::string_view cell = cells()[layout_.names.size() - 1];
  if (cell.empty() || last_cell_length_ == std::string::npos) return;
  if (last_cells_++ == 0) last_cell_length_ = cell.size();
  if (cell.size() == last_cell_length_) return;
  if (cell.size() < last_cell_length_ && last_cell_length_ >= kShortestHash &&
      last_cells_ > kEnoughCells && lines_.LastLineIsOpen() &&
      ParseCell(cell).kind != CellValue::Kind::kMissing) {
    throw InputError(StrFormat(
        "it is cut off: line {} ends in {}, where the others have {} characters. If it is whole, "
        "add a line end",
        record_line_, Quoted(cell), last_cell_length_));
  }
  last_cell_length_ = std::string::npos;
}

bool LogReader::IsData() {
  const auto skip = [this](Oddity oddity, const char* what, bool guessed = false) {
    if (IsFirst(oddity)) {
      notes_.push_back(StrFormat("skipped {}, from line {}{}", what, record_line_,
                                 guessed ? format_.Remedy("--header-line keeps them") : ""));
    }
    return false;
  };
  const std::string_view first = cells().front();
  if (first.starts_with('#') && ParseCell(first).kind == CellValue::Kind::kText &&
      (first.starts_with("# ") || cells().size() != layout_.names.size())) {
    return skip(Oddity::kComment, "comments");
  }
  if (layout_.has_header && std::ranges::equal(cells(), layout_.names))
    return skip(Oddity::kHeader, "repeats of the header");
  if (format_.header_line >= 0) return true;
  if (IsTotal()) return skip(Oddity::kTotal, "totals", /*guessed=*/true);
  return !IsTitle() || skip(Oddity::kTitle, "titles", /*guessed=*/true);
}

bool LogReader::Next() {
  int64_t empty_line = 0;
  while (NextRecord()) {
    if (std::ranges::all_of(cells(), &std::string_view::empty)) {
      if (empty_line == 0) empty_line = record_line_;
    } else if (cells().front() != "```" && IsData()) {
      if (empty_line > 0 && IsFirst(Oddity::kEmptyLine))
        notes_.push_back(StrFormat("skipped empty lines, from line {}", empty_line));
      if (format_.bag_per_line) return true;
      CheckWidth();
      CheckLastCell();
      return true;
    }
  }
  if (format_.has_flags && lines_.LastLineIsOpen() && IsFirst(Oddity::kOpenEnd))
    notes_.emplace_back("the last line has no line end: check that the file is not cut off");
  return false;
}

}  // namespace recperf::bench
