#include "bench/input/log_separator.h"

#include <algorithm>
#include <map>

#include "bench/input/cell_splitter.h"
#include "bench/input/cell_value.h"
#include "bench/input/log_text.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

bool SplitsMostRecords(const SplitLines& split) {
  const size_t wide = std::ranges::count_if(
      split.records, [](const LogRecord& record) { return record.cells.size() > 1; });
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

SplitLines SplitAt(const std::string& separator, std::span<const std::string> lines, size_t first) {
  SplitLines split{separator, QuoteOf(separator, lines.subspan(first))};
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
                                std::vector<std::string>& notes) {
  SplitLines best;
  std::string rival;
  // A tie goes to the separator that is rarer inside cells. Hive writes \1.
  for (const char* separator : {"\1", "\t", "::", ";", ",", "|"}) {
    SplitLines split = SplitAt(separator, lines, first);
    if (!SplitsMostRecords(split) || split.regular < best.regular) continue;
    if (split.regular == best.regular) {
      rival = separator;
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
  SplitLines spaces = SplitAt(" ", lines, first);
  return SpacesSeparate(spaces) ? std::move(spaces) : SplitAt("", lines, first);
}

std::string SeparatorName(const std::string& separator) {
  if (separator == "\t") return "a tab";
  return separator == " " ? "spaces" : Quoted(separator);
}

}  // namespace recperf::bench
