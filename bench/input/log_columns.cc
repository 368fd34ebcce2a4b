#include "bench/input/log_columns.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "bench/input/cell_value.h"
#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using Kind = CellValue::Kind;

constexpr size_t kCriteoCounts = 13;
constexpr size_t kCriteoHashes = 26;

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool AllCells(const LogLayout& layout, size_t column, bool (*test)(std::string_view)) {
  return std::ranges::all_of(
      layout.sample, [&](const Cells& row) { return !IsFilled(row[column]) || test(row[column]); });
}

// Seconds or milliseconds since 1970, from 1990 to 2040.
bool IsUnixTime(std::string_view cell) {
  const uint64_t value = ParseCell(cell).integer;
  const auto in_range = [](uint64_t time) { return time > 631'000'000 && time < 2'209'000'000; };
  return in_range(value) || in_range(value / 1000);
}

// Also 20210309, with or without an hour, minute and second.
bool IsTimeAsNumber(std::string_view cell) {
  const auto part = [cell](size_t at, size_t size, int least, int most) {
    const int number = ParseNumber<int>(cell.substr(at, size)).value_or(-1);
    return number >= least && number <= most;
  };
  return IsUnixTime(cell) || (cell.size() >= 8 && cell.size() <= 14 && cell.size() % 2 == 0 &&
                              part(0, 4, 1990, 2040) && part(4, 2, 1, 12) && part(6, 2, 1, 31));
}

// Also in microseconds or nanoseconds. Twitter's ids look the same, so only a name can tell.
bool IsFineTimeAsNumber(std::string_view cell) {
  constexpr size_t kFinerDigits = 6;
  return IsTimeAsNumber(cell) ||
         (cell.size() > kFinerDigits && IsUnixTime(cell.substr(0, cell.size() - kFinerDigits)));
}

bool HoldsTimes(const LogLayout& layout, size_t column) {
  const auto filled = [column](const Cells& row) { return IsFilled(row[column]); };
  if (std::ranges::none_of(layout.sample, filled)) return false;
  if (AllCells(layout, column, IsDateOrTime)) return true;
  const std::string_view bare = BareName(layout.names[column]);
  const std::string name = FoldName(bare);
  if (ColumnNumber(name))
    return layout.names.size() > 1 && AllCells(layout, column, IsTimeAsNumber);
  const auto has = [&name](std::string_view word) { return name.find(word) != name.npos; };
  const bool named_so = has("time") || has("date") || has("epoch") || name.ends_with("edat") ||
                        bare.starts_with("ts_") || bare.ends_with("_ts") ||
                        IsOneOf(name, {"day", "hour", "dt", "ds", "created"});
  return named_so && !IsIdName(name) && AllCells(layout, column, IsFineTimeAsNumber);
}

// Where Criteo's hashes start, or 0 if this is another log. Its test set has no label.
size_t FirstCriteoHash(const LogLayout& layout, size_t width) {
  const auto is_hash = [](std::string_view cell) {
    return cell.size() == 8 && cell.find_first_not_of("0123456789abcdef") == cell.npos;
  };
  for (const size_t first : {kCriteoCounts, kCriteoCounts + 1}) {
    // A separator at the end of each line adds a column.
    if (width != first + kCriteoHashes && width != first + kCriteoHashes + 1) continue;
    const size_t rows = std::ranges::count_if(layout.sample, [&](const Cells& row) {
      return is_hash(row[first]) && is_hash(row[first + 1]) && !is_hash(row[first - 1]);
    });
    if (rows * 2 > layout.sample.size()) return first;
  }
  return 0;
}

bool CouldHoldIds(const LogLayout& layout, size_t column) {
  if (AllCells(layout, column, [](std::string_view) { return false; })) return false;
  if (!AllCells(layout, column,
                [](std::string_view cell) { return ParseCell(cell).kind != Kind::kFraction; })) {
    return false;
  }
  if (FoldName(layout.names[column]) == "unnamed:0") return false;
  return !IsOneOf(FoldName(BareName(layout.names[column])),
                  {"", "index", "indexlevel0", "label", "target", "click", "rating", "score",
                   "weight", "count", "price", "timestamp", "time", "ts", "date"});
}

std::string ListColumns(const LogLayout& layout, const std::vector<size_t>& columns) {
  constexpr size_t kMostListed = 50;
  std::string list;
  for (size_t i = 0; i < std::min(columns.size(), kMostListed); ++i) {
    list += (i == 0 ? "" : ", ") + Printable(ColumnName(layout, columns[i]).substr(0, 60));
  }
  return columns.size() > kMostListed ? list + ", ..." : list;
}

}  // namespace

std::optional<size_t> ColumnNumber(std::string_view name) {
  name = Trim(name);
  if (name.empty() || !std::ranges::all_of(name, IsDigit)) return std::nullopt;
  return ParseCell(name).integer;
}

bool IsIdName(std::string_view name) {
  const std::string word = FoldName(BareName(name));
  if (word.ends_with("id") || word.ends_with("ids")) {
    return !IsOneOf(word, {"paid", "valid", "invalid", "grid", "android", "bid"});
  }
  if (word.starts_with('c') && ColumnNumber(word.substr(1))) return true;
  return IsOneOf(word, {"user", "item", "movie", "product", "customer", "session", "sku", "asin",
                        "isbn", "key"});
}

void NameColumns(size_t width, const LogFormat& format, LogLayout& layout,
                 std::vector<std::string>& notes) {
  if (const size_t first_hash = FirstCriteoHash(layout, width)) {
    if (first_hash > kCriteoCounts) layout.names.emplace_back("label");
    for (size_t i = 1; i <= kCriteoCounts; ++i) layout.names.push_back(StrFormat("I{}", i));
    for (size_t i = 1; i <= kCriteoHashes; ++i) layout.names.push_back(StrFormat("C{}", i));
    layout.names.resize(width);
    notes.emplace_back("no header: named the columns as Criteo's, I1 to I13 and C1 to C26");
  } else if (layout.separator == "::" && width == 4 && AllCells(layout, 2, LooksNumeric) &&
             AllCells(layout, 3, IsUnixTime)) {
    layout.names = {"userId", "movieId", "rating", "timestamp"};
    notes.emplace_back(
        "no header: named the columns userId, movieId, rating and timestamp, as in "
        "MovieLens");
  } else {
    for (size_t i = 1; i <= width; ++i) layout.names.push_back(std::to_string(i));
    notes.push_back(StrFormat("no header: line {} is data, and columns are numbered from 1{}",
                              layout.first_data_line, format.Remedy("see --header-line")));
  }
}

std::vector<size_t> AllColumns(const LogLayout& layout) {
  std::vector<size_t> columns(layout.names.size());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

size_t FindColumn(const LogLayout& layout, std::string_view name) {
  const std::string folded = FoldName(name);
  const auto matching = [&](const auto& part_of) {
    std::vector<size_t> columns = AllColumns(layout);
    std::erase_if(columns, [&](size_t i) {
      return folded.empty() || FoldName(part_of(layout.names[i])) != folded;
    });
    return columns;
  };
  std::vector<size_t> found = matching(std::identity());
  if (found.empty()) found = matching(BareName);
  const auto differs = [&](size_t i) { return layout.names[i] != Trim(name); };
  if (!std::ranges::all_of(found, differs)) std::erase_if(found, differs);
  if (found.size() == 1) return found.front();
  if (found.size() > 1) {
    throw InputError(StrFormat("columns {} and {} both match {}; give the number instead",
                               found[0] + 1, found[1] + 1, Quoted(name)));
  }
  const std::optional<size_t> number = ColumnNumber(name);
  if (number > 0 && number <= layout.names.size()) return *number - 1;
  if (number || layout.names.front() == "1") {
    throw InputError(StrFormat("it has no column {}: {}columns are numbered 1 to {}", Quoted(name),
                               layout.has_header ? "its " : "it has no header, so ",
                               layout.names.size()));
  }
  throw InputError(StrFormat("it has no column {}; its columns are {}", Quoted(name),
                             ListColumns(layout, AllColumns(layout))));
}

std::vector<size_t> FindColumns(const LogLayout& layout, const std::vector<std::string>& names) {
  std::vector<size_t> columns;
  for (const std::string& name : names) {
    const size_t column = FindColumn(layout, name);
    if (std::ranges::find(columns, column) != columns.end()) {
      throw InputError(StrFormat("column {} is chosen twice", Quoted(name)));
    }
    columns.push_back(column);
  }
  return columns;
}

std::string ColumnName(const LogLayout& layout, size_t column) {
  return layout.names[column].empty() ? std::to_string(column + 1) : layout.names[column];
}

std::vector<size_t> ChooseIdColumns(const LogLayout& layout, std::optional<size_t> bag_column,
                                    std::vector<std::string>& notes) {
  std::vector<size_t> columns = AllColumns(layout);
  std::erase_if(columns, [&](size_t i) { return i == bag_column || HoldsTimes(layout, i); });
  const auto not_named_id = [&](size_t i) { return !IsIdName(layout.names[i]); };
  if (std::ranges::all_of(columns, not_named_id)) {
    std::erase_if(columns, [&](size_t i) { return !CouldHoldIds(layout, i); });
  } else {
    std::erase_if(columns, not_named_id);
  }
  if (columns.empty()) {
    throw InputError(StrFormat("no column looks like ids; choose with --columns from {}",
                               ListColumns(layout, AllColumns(layout))));
  }
  if (layout.names.size() > 1) {
    notes.push_back(StrFormat("took ids from {} of {} columns ({}); choose with --columns",
                              columns.size(), layout.names.size(), ListColumns(layout, columns)));
  }
  return columns;
}

}  // namespace recperf::bench
