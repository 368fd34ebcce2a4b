#include "bench/input/log_bags.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "bench/input/id_dictionary.h"
#include "bench/input/log_columns.h"
#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// Turns a table from a bag for each row into the bags that those rows belong to.
void JoinRows(const std::vector<int64_t>& bag_of_row, int64_t bags, TraceTable& table) {
  const std::vector<int64_t> rows = std::exchange(table.offsets, std::vector<int64_t>(bags + 1));
  const std::vector<int64_t> ids = std::exchange(table.ids, std::vector<int64_t>(rows.back()));
  for (size_t row = 0; row < bag_of_row.size(); ++row)
    table.offsets[bag_of_row[row]] += rows[row + 1] - rows[row];
  // Each offset starts at its bag's end, and moves to the start as the bag is filled backwards.
  std::partial_sum(table.offsets.begin(), table.offsets.end(), table.offsets.begin());
  for (size_t row = bag_of_row.size(); row-- > 0;) {
    for (int64_t i = rows[row + 1]; i-- > rows[row];)
      table.ids[--table.offsets[bag_of_row[row]]] = ids[i];
  }
}

// Numbers the bags that a column's values name.
class BagNumbering {
 public:
  BagNumbering(const LogLayout& layout, size_t column)
      : column_(column), keys_(ColumnName(layout, column), IdDictionary::Role::kKeys) {}

  void AddRow(const LogRows& rows) {
    const std::span<const std::string_view> cells = rows.CellsOf(column_);
    if (cells.size() > 1)
      throw InputError(StrFormat("line {} has a list in the column of --bag-by", rows.line()));
    int64_t bag = cells.empty() ? IdDictionary::kNoId : keys_.Number(cells[0], rows.line());
    if (bag == IdDictionary::kNoId) {
      bag = keys_.NewNumber();
      ++unnamed_;
    }
    of_row_.push_back(bag);
  }

  void AddNotes(std::vector<std::string>& notes) const {
    keys_.AddNotes(notes);
    if (unnamed_ == 0) return;
    notes.push_back(StrFormat("each line with no --bag-by value is a bag ({} lines)", unnamed_));
  }

  int64_t size() const { return keys_.size(); }
  const std::vector<int64_t>& of_row() const { return of_row_; }

 private:
  size_t column_;
  IdDictionary keys_;
  std::vector<int64_t> of_row_;
  int64_t unnamed_ = 0;
};

// The cells of the chosen columns in one row, with their lists cut up.
class RowCells {
 public:
  RowCells(const std::vector<size_t>& columns, const std::string& list_separator)
      : columns_(columns), separator_(list_separator == "\\t" ? "\t" : list_separator) {}

  // Returns the ids that the row counts as. An empty bag takes memory too, and so counts as one.
  int64_t Read(const LogRows& rows) {
    cells_.clear();
    starts_.assign(1, 0);
    size_t ids = 0;
    const auto take = [this](std::string_view cell) {
      if (!cell.empty()) cells_.push_back(cell);
    };
    for (const size_t column : columns_) {
      for (const std::string_view cell : rows.CellsOf(column))
        separator_.empty() ? take(cell) : ForEachInList(cell, separator_, take);
      ids += std::max<size_t>(cells_.size() - starts_.back(), 1);
      starts_.push_back(cells_.size());
    }
    return static_cast<int64_t>(ids);
  }

  std::span<const std::string_view> operator[](size_t i) const {
    return std::span(cells_).subspan(starts_[i], starts_[i + 1] - starts_[i]);
  }

 private:
  const std::vector<size_t>& columns_;
  const std::string separator_;
  std::vector<std::string_view> cells_;
  std::vector<size_t> starts_;
};

}  // namespace

void GatherBags(LogRows& rows, const TraceOptions& options, Trace& trace) {
  const LogLayout& layout = rows.layout();
  std::optional<size_t> bag_column;
  std::optional<BagNumbering> bags;
  if (!options.bag_by.empty()) {
    bag_column = FindColumn(layout, options.bag_by);
    bags.emplace(layout, *bag_column);
  }
  if (!rows.Next()) throw InputError("it has a header but no data");
  const std::vector<size_t> columns = options.columns.empty()
                                          ? ChooseIdColumns(layout, bag_column, trace.notes)
                                          : FindColumns(layout, options.columns);
  std::vector<size_t> needed = columns;
  if (bag_column) needed.push_back(*bag_column);
  rows.KeepOnly(needed);
  std::vector<IdDictionary> dictionaries;
  for (const size_t column : columns) {
    trace.tables.push_back({.name = ColumnName(layout, column), .offsets = {0}});
    dictionaries.emplace_back(trace.tables.back().name, IdDictionary::Role::kIds);
  }

  RowCells cells(columns, options.format.list_separator);
  int64_t room = options.max_ids;
  do {
    room -= cells.Read(rows);
    if (room < 0 && trace.rows > 0) {
      trace.notes.push_back(StrFormat("took only the first {} rows; see --max-ids", trace.rows));
      break;
    }
    ++trace.rows;
    if (bags) bags->AddRow(rows);
    for (size_t i = 0; i < columns.size(); ++i) {
      TraceTable& table = trace.tables[i];
      for (const std::string_view cell : cells[i]) {
        const int64_t id = dictionaries[i].Number(cell, rows.line());
        if (id != IdDictionary::kNoId) table.ids.push_back(id);
      }
      table.offsets.push_back(std::ssize(table.ids));
    }
  } while (rows.Next());

  trace.bags = bags ? bags->size() : trace.rows;
  if (bags) bags->AddNotes(trace.notes);
  for (size_t i = 0; i < columns.size(); ++i) {
    TraceTable& table = trace.tables[i];
    if (bags) JoinRows(bags->of_row(), trace.bags, table);
    table.unique_ids = dictionaries[i].size();
    if (options.keep_values) table.values = dictionaries[i].Values();
    dictionaries[i].AddNotes(trace.notes);
    if (table.ids.empty()) trace.notes.push_back("column " + Quoted(table.name) + " holds no id");
  }
}

}  // namespace recperf::bench
