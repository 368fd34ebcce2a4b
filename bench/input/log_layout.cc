#include "bench/input/log_layout.h"

#include <algorithm>
#include <optional>
#include <span>

#include "bench/input/cell_value.h"
#include "bench/input/log_columns.h"
#include "bench/input/log_separator.h"
#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using CellTest = bool (*)(std::string_view);
using Records = std::span<const LogRecord>;

// A header is looked for in this many records.
constexpr size_t kHeaderSearch = 50;

bool HasDigit(std::string_view cell) { return std::ranges::any_of(cell, IsDigit); }

// Whether a record has `width` cells, but for separators at the end of the line.
bool FitsWidth(const Cells& cells, size_t width, bool last_column_is_empty) {
  if (cells.size() < width) return cells.size() + 1 == width && last_column_is_empty;
  return std::all_of(cells.begin() + static_cast<ptrdiff_t>(width), cells.end(),
                     [](const std::string& cell) { return cell.empty(); });
}

// The columns in which most cells pass `test`. The later records are the surest to be data.
std::vector<size_t> ColumnsOf(Records records, CellTest test) {
  std::vector<size_t> columns;
  for (size_t column = 0; column < records.front().cells.size(); ++column) {
    int64_t votes = 0;
    for (const LogRecord& record : records.subspan(records.size() / 2)) {
      if (IsFilled(record.cells[column])) votes += test(record.cells[column]) ? 1 : -1;
    }
    if (votes > 0) columns.push_back(column);
  }
  return columns;
}

size_t CountIn(const Cells& cells, const std::vector<size_t>& columns, CellTest test) {
  return std::ranges::count_if(columns, [&](size_t column) { return test(cells[column]); });
}

std::optional<size_t> HeaderWithName(Records records, const Cells& wanted) {
  Cells names;
  for (const std::string& name : wanted) {
    if (!ColumnNumber(name) && !FoldName(name).empty()) names.push_back(FoldName(name));
  }
  std::optional<size_t> header;
  size_t most = 0;
  for (size_t i = 0; i < std::min(records.size(), kHeaderSearch); ++i) {
    const size_t matches = std::ranges::count_if(records[i].cells, [&](const std::string& cell) {
      return std::ranges::count(names, FoldName(cell)) > 0 ||
             std::ranges::count(names, FoldName(BareName(cell))) > 0;
    });
    if (matches <= most) continue;
    most = matches;
    header = i;
  }
  return header;
}

// A number that is too large to be a position can only be a name.
bool HasWantedNumber(const Cells& cells, const Cells& wanted) {
  return std::ranges::any_of(wanted, [&](const std::string& name) {
    return ColumnNumber(name) > cells.size() && std::ranges::count(cells, Trim(name)) > 0;
  });
}

// The fullest record above the data that has words in `columns`, where data passes `is_value`. One
// that names ids gives way only to one that names more of them.
std::optional<size_t> HeaderAboveValues(Records records, const std::vector<size_t>& columns,
                                        CellTest is_value) {
  std::optional<size_t> header;
  size_t most = 0;
  size_t most_id_names = 0;
  for (size_t i = 0; i < std::min(records.size(), kHeaderSearch); ++i) {
    const Cells& cells = records[i].cells;
    const size_t values = CountIn(cells, columns, is_value);
    const size_t filled = std::ranges::count_if(cells, IsFilled);
    if (values * 2 > columns.size() && filled * 2 > cells.size()) break;
    // Tolerates a few names such as 2024 among many words.
    const size_t words = CountIn(cells, columns, IsFilled) - values;
    const size_t id_names = std::ranges::count_if(cells, IsIdName);
    const bool displaces =
        filled > most || (filled == most && (most_id_names == 0 || id_names > most_id_names));
    if (words > values && words * 2 >= columns.size() && displaces) {
      most = filled;
      most_id_names = id_names;
      header = i;
    }
  }
  return header;
}

[[noreturn]] void RefuseUnclearHeader(int64_t line, const LogFormat& format) {
  throw InputError(StrFormat(
      "cannot tell whether line {} is a header; give --columns by name if it is, or by number if "
      "it is data{}",
      line, format.Remedy(StrFormat("--header-line={} or --header-line=0 says so too", line))));
}

// Such as click,buy,410,411 above lines of numbers.
bool MayBeHeaderOfNumbers(Records records) {
  const Cells& first = records.front().cells;
  size_t words = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    const auto is_word = [i](const LogRecord& record) {
      return IsFilled(record.cells[i]) && !LooksNumeric(record.cells[i]);
    };
    words += is_word(records.front()) && std::ranges::none_of(records.subspan(1), is_word) ? 1 : 0;
  }
  return words > 1 && records.size() > 1;
}

std::optional<size_t> FindHeader(Records records, const Cells& wanted, const LogFormat& format) {
  if (format.header_line == 0) return std::nullopt;
  if (format.header_line > 0) {
    const auto found = std::ranges::find(records, format.header_line, &LogRecord::line);
    if (found != records.end()) return found - records.begin();
    throw InputError(StrFormat("line {} cannot be the header: it lacks the {} cells of most lines",
                               format.header_line, records.front().cells.size()));
  }
  if (const auto header = HeaderWithName(records, wanted)) return header;
  if (HasWantedNumber(records.front().cells, wanted)) return 0;
  const std::vector<size_t> numeric = ColumnsOf(records, LooksNumeric);
  if (!numeric.empty()) {
    const std::optional<size_t> header = HeaderAboveValues(records, numeric, LooksNumeric);
    if (!header && wanted.empty() && MayBeHeaderOfNumbers(records))
      RefuseUnclearHeader(records.front().line, format);
    return header;
  }
  const auto names_ids = [](const LogRecord& r) { return std::ranges::any_of(r.cells, IsIdName); };
  if (names_ids(records.front()) && std::ranges::none_of(records.subspan(1), names_ids)) return 0;
  const std::vector<size_t> coded = ColumnsOf(records, HasDigit);  // Such as u17 or B00X1.
  if (!coded.empty()) return HeaderAboveValues(records, coded, HasDigit);
  if (wanted.empty()) RefuseUnclearHeader(records.front().line, format);
  // Unknown names are refused later, with the header's names as a hint.
  if (std::ranges::all_of(wanted, [](const auto& name) { return ColumnNumber(name) > 0; })) {
    return std::nullopt;
  }
  return 0;
}

// Whether the record below the header holds units, or the rule of a Markdown or SQL table.
bool IsSubheader(Records data) {
  const Cells& cells = data.front().cells;
  if (std::ranges::all_of(cells, [](const std::string& cell) {
        return cell.find_first_not_of("-=:+") == std::string::npos;
      })) {
    return true;
  }
  const std::vector<size_t> columns = ColumnsOf(data, LooksNumeric);
  // 200M is no unit.
  const auto is_value = [](std::string_view cell) {
    return LooksNumeric(cell) || (!cell.empty() && IsDigit(cell.front()));
  };
  return CountIn(cells, columns, IsFilled) > 1 && CountIn(cells, columns, is_value) == 0;
}

void RefuseOtherText(std::string_view line, const LogFormat& format) {
  const auto refuse = [](std::string_view what, std::string_view remedy = "") {
    throw InputError(StrFormat("it is {}, not a delimited file{}", what, remedy));
  };
  if (line == "{" || line == "[" || line.starts_with("{\"") || line.starts_with("[{")) {
    refuse("JSON", format.Remedy("a log needs an object in each line, as from jq -c '.[]'"));
  }
  if (line.starts_with("<?xml") || line.starts_with("<!") || line.starts_with("<html")) {
    refuse("HTML or XML");
  }
  if (line.starts_with("version https://git-lfs")) refuse("a Git LFS pointer (run git lfs pull)");
}

// Splits the lines below any comments. The last comment comes first, as it may name the columns.
SplitLines SplitTable(const std::vector<std::string>& lines, const LogFormat& format,
                      std::vector<std::string>& notes) {
  std::optional<std::string> declared;
  std::optional<size_t> comment;
  size_t first = 0;
  for (; first < lines.size(); ++first) {
    const std::string_view line = Trim(lines[first]);
    if (line.starts_with("sep=") && line.size() <= 6) {
      declared = lines[first].substr(lines[first].find('=') + 1);
    } else if (line.starts_with('#')) {
      comment = first;
    } else if (!line.empty() && !line.starts_with("```")) {
      break;
    }
  }
  if (first == lines.size()) throw InputError(comment ? "it holds only comments" : "it is empty");
  RefuseOtherText(Trim(lines[first]), format);
  SplitLines split = declared              ? SplitAt(*declared, lines, first, format)
                     : format.bag_per_line ? SplitAtCommonestSeparator(lines, first, format, notes)
                                           : SplitAtBestSeparator(lines, first, format, notes);
  if (comment && !split.records.empty() && !format.bag_per_line) {
    const std::string text(Trim(lines[*comment]).substr(1));
    for (LogRecord& record : SplitAt(split.separator, {&text, 1}, 0, format).records) {
      record.line = static_cast<int64_t>(*comment) + 1;
      const bool may_name = format.header_line < 0
                                ? std::ranges::none_of(record.cells, LooksNumeric)
                                : format.header_line == record.line;
      if (record.cells.size() != split.width || !may_name) continue;
      split.records.insert(split.records.begin(), std::move(record));
    }
  }
  return split;
}

std::vector<LogRecord> RegularRecords(const SplitLines& split) {
  const bool last_column_is_empty = std::ranges::all_of(split.records, [&](const LogRecord& r) {
    return r.cells.size() != split.width || r.cells.back().empty();
  });
  std::vector<LogRecord> records;
  for (const LogRecord& record : split.records) {
    if (!FitsWidth(record.cells, split.width, last_column_is_empty)) continue;
    records.push_back(record);
    records.back().cells.resize(split.width);
  }
  return records;
}

// The line on which the data of a log without a header starts: below its title, if it has one.
int64_t FirstLineOfData(const SplitLines& split, Records records,
                        const std::vector<std::string>& lines) {
  const bool numeric = !ColumnsOf(records, LooksNumeric).empty();
  for (const LogRecord& record : split.records) {
    if (Trim(lines[record.line - 1]).starts_with('#')) continue;
    // A line of numbers is never a title. If it is too short or long, reading it will say so.
    if (std::ranges::all_of(record.cells, LooksNumeric)) return record.line;
    if (record.line < records.front().line) continue;
    const bool only_first_cell = split.width > 1 && FitsWidth(record.cells, 1, false);
    if (!numeric || !only_first_cell || LooksNumeric(record.cells.front())) return record.line;
  }
  return records.front().line;
}

// `top` is the header's line, or else the first of the data.
void NoteTextAbove(int64_t top, const std::vector<std::string>& lines, const LogFormat& format,
                   std::vector<std::string>& notes) {
  const std::span above = std::span(lines).first(std::min<size_t>(top - 1, lines.size()));
  const auto title = std::ranges::find_if(
      above, [](const auto& line) { return !Trim(line).empty() && !line.starts_with("sep="); });
  if (title == above.end()) return;
  notes.push_back(StrFormat("skipped the text above line {}, which starts {}{}", top,
                            Quoted(*title), format.Remedy("see --header-line")));
}

LogLayout BagPerLineLayout(const SplitLines& split, const std::vector<std::string>& lines,
                           const LogFormat& format, std::vector<std::string>& notes) {
  const auto first =
      std::ranges::upper_bound(split.records, format.header_line, {}, &LogRecord::line);
  if (first == split.records.end()) throw InputError("it holds no id");
  NoteTextAbove(first->line, lines, format, notes);
  return {.separator = split.separator,
          .quote = split.quote,
          .names = {"ids"},
          .first_data_line = first->line};
}

}  // namespace

LogLayout DetectLayout(const std::vector<std::string>& lines, const Cells& wanted,
                       const LogFormat& format, std::vector<std::string>& notes) {
  const SplitLines split = SplitTable(lines, format, notes);
  if (format.bag_per_line) return BagPerLineLayout(split, lines, format, notes);
  const std::vector<LogRecord> records = RegularRecords(split);
  if (records.empty()) throw InputError("it holds no complete row: it is empty or cut off");

  const std::optional<size_t> header = FindHeader(records, wanted, format);
  LogLayout layout{
      .separator = split.separator, .quote = split.quote, .has_header = header.has_value()};
  int64_t top = 0;
  if (header) {
    top = records[*header].line;
    layout.names = records[*header].cells;
    auto below = std::ranges::upper_bound(split.records, top, {}, &LogRecord::line);
    const Records data = Records(records).subspan(*header + 1);
    if (format.header_line < 0 && !data.empty() && data.front().line == below->line &&
        IsSubheader(data)) {
      notes.push_back(StrFormat("skipped line {}, below the header: {}{}", below->line,
                                Quoted(lines[below->line - 1]),
                                format.Remedy(StrFormat("--header-line={} keeps it", top))));
      ++below;
    }
    layout.first_data_line =
        below == split.records.end() ? split.records.back().line + 1 : below->line;
  } else {
    top = layout.first_data_line = format.header_line == 0 ? split.records.front().line
                                                           : FirstLineOfData(split, records, lines);
  }
  NoteTextAbove(top, lines, format, notes);
  for (const LogRecord& record : records) {
    if (record.line >= layout.first_data_line) layout.sample.push_back(record.cells);
  }
  if (!header) NameColumns(split.width, format, layout, notes);
  return layout;
}

}  // namespace recperf::bench
