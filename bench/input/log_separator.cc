#include "bench/input/log_separator.h"

#include <algorithm>
#include <map>

#include "bench/input/cell_splitter.h"
#include "bench/input/cell_value.h"
#include "bench/input/log_text.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// A tie goes to the earlier one, which is rarer inside cells. Hive writes \1.
constexpr const char* kSeparators[] = {"\1", "\t", "::", ";", ",", "|"};
// No line holds it.
constexpr char kNoQuote = '\0';

size_t SplitRecords(const SplitLines& split) {
  return std::ranges::count_if(split.records,
                               [](const LogRecord& record) { return record.cells.size() > 1; });
}

// What separates the ids of a list can separate cells too only if the lists are in quotes.
bool CanSeparateCells(const std::string& separator, std::span<const std::string> lines,
                      const LogFormat& format) {
  const auto has_quote = [](const std::string& line) { return line.find('"') != line.npos; };
  return separator != format.list_separator || std::ranges::any_of(lines, has_quote);
}

bool SplitsMostRecords(const SplitLines& split) {
  const size_t wide = SplitRecords(split);
  return wide > 0 && wide * 2 >= split.records.size();
}

// A single column of titles has spaces too, but not the same number in each line.
bool SpacesSeparate(const SplitLines& split) {
  if (!SplitsMostRecords(split)) return false;
  return split.regular * 10 >= split.records.size() * 9 ||
         std::ranges::all_of(split.records.back().cells, LooksNumeric);
}

// Single quotes only if most lines have a cell in them: text is full of apostrophes.
char QuoteOf(const std::string& separator, std::span<const std::string> lines) {
  CellSplitter splitter(separator, '\'');
  size_t quoted = 0;
  for (const std::string& line : lines) {
    if (line.find('"') != std::string::npos) return '"';
    const bool opens = line.starts_with('\'') || line.find(separator + '\'') != std::string::npos ||
                       line.find(separator + " '") != std::string::npos;
    if (!opens) continue;
    if (splitter.Feed(line) != CellSplitter::Result::kRecord) return '"';
    ++quoted;
  }
  return quoted * 2 > lines.size() ? '\'' : '"';
}

}  // namespace

SplitLines SplitAt(const std::string& separator, std::span<const std::string> lines, size_t first,
                   const LogFormat& format) {
  SplitLines split{separator,
                   format.no_quotes ? kNoQuote : QuoteOf(separator, lines.subspan(first))};
  CellSplitter splitter(separator, split.quote);
  std::map<size_t, size_t> records_by_width;
  size_t start = first;
  for (size_t i = first; i < lines.size(); ++i) {
    const CellSplitter::Result result = splitter.Feed(lines[i]);
    if (result == CellSplitter::Result::kOpenQuote && i + 1 < lines.size()) continue;
    const auto& cells = splitter.cells();
    if (result != CellSplitter::Result::kRecord) {
      split.records.push_back({static_cast<int64_t>(start) + 1, {}});
    } else if (!std::ranges::all_of(cells, &std::string_view::empty) &&
               !lines[i].starts_with("```")) {
      split.records.push_back({static_cast<int64_t>(start) + 1, {cells.begin(), cells.end()}});
      if (cells.size() > 1 || separator.empty()) ++records_by_width[cells.size()];
    }
    start = i + 1;
  }
  for (const auto& [width, count] : records_by_width) {
    if (count < split.regular) continue;
    split.width = width;
    split.regular = count;
  }
  return split;
}

SplitLines SplitAtBestSeparator(std::span<const std::string> lines, size_t first,
                                const LogFormat& format, std::vector<std::string>& notes) {
  SplitLines best;
  std::string rival;
  for (const char* separator : kSeparators) {
    if (!CanSeparateCells(separator, lines, format)) continue;
    SplitLines split = SplitAt(separator, lines, first, format);
    if (!SplitsMostRecords(split) || split.regular < best.regular) continue;
    if (split.regular == best.regular) {
      if (separator != format.list_separator) rival = separator;
    } else {
      best = std::move(split);
      rival.clear();
    }
  }
  if (!rival.empty()) {
    notes.push_back(StrFormat("took {} as the separator; if it is {}, add a first line sep={}",
                              SeparatorName(best.separator), SeparatorName(rival),
                              Printable(rival)));
  }
  if (best.regular > 0) return best;
  SplitLines spaces = SplitAt(" ", lines, first, format);
  if (CanSeparateCells(" ", lines, format) && SpacesSeparate(spaces)) return spaces;
  return SplitAt("", lines, first, format);
}

SplitLines SplitAtCommonestSeparator(std::span<const std::string> lines, size_t first,
                                     const LogFormat& format, std::vector<std::string>& notes) {
  SplitLines best = SplitAt(" ", lines, first, format);
  // Spaces also stand beside other separators, and inside ids.
  size_t most = SplitRecords(best) / 2;
  for (const char* separator : kSeparators) {
    SplitLines split = SplitAt(separator, lines, first, format);
    if (SplitRecords(split) <= most) continue;
    most = SplitRecords(split);
    best = std::move(split);
  }
  notes.push_back(StrFormat("took {} as the separator; a first line sep=X names another",
                            SeparatorName(best.separator)));
  return best;
}

std::string SeparatorName(const std::string& separator) {
  if (separator == "\t") return "a tab";
  return separator == " " ? "spaces" : Quoted(separator);
}

}  // namespace recperf::bench
