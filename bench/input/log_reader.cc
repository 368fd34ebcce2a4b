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
namespace {

std::vector<std::string> ReadFirstLines(LineReader& reader) {
  constexpr size_t kLines = 1000;
  constexpr size_t kBytes = 4 << 20;
  std::vector<std::string> lines;
  for (size_t bytes = 0; lines.size() < kLines && bytes < kBytes; bytes += lines.back().size()) {
    const std::optional<std::string_view> line = reader.Next();
    if (!line) break;
    lines.emplace_back(*line);
  }
  return lines;
}

}  // namespace

LogReader::LogReader(ByteStream bytes, const Cells& wanted, std::vector<std::string>& notes)
    : notes_(notes),
      lines_(std::move(bytes)),
      first_lines_(ReadFirstLines(lines_)),
      layout_(DetectLayout(first_lines_, wanted, notes)),
      splitter_(layout_.separator, layout_.quote),
      first_column_is_numeric_(!layout_.sample.empty() &&
                               std::ranges::any_of(layout_.sample.front().front(), IsDigit)),
      lines_read_(layout_.first_data_line - 1) {}

std::optional<std::string_view> LogReader::NextLine() {
  if (lines_read_++ < std::ssize(first_lines_)) return first_lines_[lines_read_ - 1];
  return lines_.Next();
}

bool LogReader::NextRecord() {
  record_line_ = lines_read_ + 1;
  bool in_quotes = false;
  while (const std::optional<std::string_view> line = NextLine()) {
    const CellSplitter::Result result = splitter_.Feed(*line);
    if (result == CellSplitter::Result::kRecord) return true;
    if (result == CellSplitter::Result::kBadQuote) {
      throw InputError(
          StrFormat("the quote that opens in line {} runs on to line {}; close or "
                    "remove it",
                    record_line_, lines_read_));
    }
    in_quotes = true;
  }
  if (!in_quotes) return false;
  throw InputError(
      StrFormat("it is cut off, or the quote that opens in line {} is never closed", record_line_));
}

bool LogReader::IsTotal() const {
  const std::string_view first = cells().front();
  if (!first_column_is_numeric_ || first.empty() || std::ranges::any_of(first, IsDigit)) {
    return false;
  }
  const std::string word = FoldName(first.substr(0, first.find(':')));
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
  const bool cut_off = found < width && !NextLine();
  throw InputError(StrFormat("{}line {} has {} cell{} where the others have {}, separated by {}",
                             cut_off ? "it is cut off: " : "", record_line_, found,
                             found == 1 ? "" : "s", width, SeparatorName(layout_.separator)));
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
      last_cells_ > kEnoughCells && LastLineIsOpen() && lines_read_ >= std::ssize(first_lines_) &&
      ParseCell(cell).kind != CellValue::Kind::kMissing) {
    throw InputError(StrFormat(
        "it is cut off: line {} ends in {}, where the others have {} characters. If it is whole, "
        "add a line end",
        record_line_, Quoted(cell), last_cell_length_));
  }
  last_cell_length_ = std::string::npos;
}

bool LogReader::Next() {
  while (NextRecord()) {
    const std::string_view first = cells().front();
    if (std::ranges::all_of(cells(), &std::string_view::empty) || first == "```") continue;
    if (first.starts_with('#') && ParseCell(first).kind == CellValue::Kind::kText &&
        (first.starts_with("# ") || cells().size() != layout_.names.size())) {
      if (comments_++ == 0)
        notes_.push_back(StrFormat("skipped comments, from line {}", record_line_));
    } else if (layout_.has_header && std::ranges::equal(cells(), layout_.names)) {
      if (repeated_headers_++ == 0) {
        notes_.push_back(StrFormat("skipped repeats of the header, from line {}", record_line_));
      }
    } else if (IsTotal()) {
      notes_.push_back(StrFormat("skipped line {}, which is a total", record_line_));
    } else if (IsTitle()) {
      if (titles_++ == 0) notes_.push_back(StrFormat("skipped titles, from line {}", record_line_));
    } else {
      CheckWidth();
      CheckLastCell();
      return true;
    }
  }
  return false;
}

}  // namespace recperf::bench
