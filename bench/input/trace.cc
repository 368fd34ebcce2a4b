#include "bench/input/trace.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "bench/input/id_dictionary.h"
#include "bench/input/log_columns.h"
#include "bench/input/log_reader.h"
#include "bench/input/log_text.h"
#include "bench/input/torch_file.h"
#include "bench/input/torch_trace.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// Turns `table.ids` from one entry a row into bags. Without `bag_of_row`, each row is a bag.
void GroupIntoBags(const std::vector<int64_t>& bag_of_row, int64_t bags, TraceTable& table) {
  const auto bag = [&](size_t row) { return bag_of_row.empty() ? row : bag_of_row[row]; };
  const std::vector<int64_t> by_row = std::move(table.ids);
  table.offsets.assign(bags + 1, 0);
  for (size_t row = 0; row < by_row.size(); ++row) {
    if (by_row[row] != IdDictionary::kNoId) ++table.offsets[bag(row)];
  }
  // Each offset starts at its bag's end, and moves to the start as the bag is filled backwards.
  std::partial_sum(table.offsets.begin(), table.offsets.end(), table.offsets.begin());
  table.ids = std::vector<int64_t>(table.offsets.back());
  for (size_t row = by_row.size(); row-- > 0;) {
    if (by_row[row] != IdDictionary::kNoId) table.ids[--table.offsets[bag(row)]] = by_row[row];
  }
}

// Numbers the bags that a column's values name.
class BagNumbering {
 public:
  BagNumbering(const LogLayout& layout, size_t column)
      : column_(column), keys_(ColumnName(layout, column), /*allow_fractions=*/true) {}

  void AddRow(const LogReader& log) {
    int64_t bag = keys_.Number(log.cells()[column_], log.line());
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

Trace ReadLog(ByteStream bytes, const TraceOptions& options) {
  Trace trace;
  Cells wanted = options.columns;
  if (!options.bag_by.empty()) wanted.push_back(options.bag_by);
  LogReader log(std::move(bytes), wanted, trace.notes);
  const LogLayout& layout = log.layout();

  std::optional<size_t> bag_column;
  std::optional<BagNumbering> bags;
  if (!options.bag_by.empty()) {
    bag_column = FindColumn(layout, options.bag_by);
    bags.emplace(layout, *bag_column);
  }
  if (!log.Next()) throw InputError("it has a header but no data");
  const std::vector<size_t> columns = options.columns.empty()
                                          ? ChooseIdColumns(layout, bag_column, trace.notes)
                                          : FindColumns(layout, options.columns);
  std::vector<IdDictionary> dictionaries;
  for (const size_t column : columns) {
    trace.tables.push_back({.name = ColumnName(layout, column)});
    dictionaries.emplace_back(trace.tables.back().name, /*allow_fractions=*/false);
  }

  const int64_t most_rows = std::max<int64_t>(options.max_ids / std::ssize(columns), 1);
  bool whole = true;
  do {
    if (trace.rows == most_rows) {
      whole = false;
      trace.notes.push_back(StrFormat("took only the first {} rows; see --max-ids", most_rows));
      break;
    }
    ++trace.rows;
    if (bags) bags->AddRow(log);
    for (size_t i = 0; i < columns.size(); ++i) {
      trace.tables[i].ids.push_back(dictionaries[i].Number(log.cells()[columns[i]], log.line()));
    }
  } while (log.Next());

  trace.bags = bags ? bags->size() : trace.rows;
  if (bags) bags->AddNotes(trace.notes);
  const std::vector<int64_t> each_row_a_bag;
  for (size_t i = 0; i < columns.size(); ++i) {
    TraceTable& table = trace.tables[i];
    GroupIntoBags(bags ? bags->of_row() : each_row_a_bag, trace.bags, table);
    table.unique_ids = dictionaries[i].size();
    dictionaries[i].AddNotes(trace.notes);
    if (table.ids.empty()) trace.notes.push_back("column " + Quoted(table.name) + " holds no id");
  }
  if (whole && log.LastLineIsOpen()) {
    trace.notes.emplace_back("the last line has no line end: check that the file is not cut off");
  }
  return trace;
}

}  // namespace

Trace ReadTrace(const std::filesystem::path& path, const TraceOptions& options) {
  try {
    ByteStream bytes(path);
    Trace trace = TorchFile::Recognizes(bytes.Peek(TorchFile::kStartBytes))
                      ? ReadTorchTrace(bytes, options)
                      : ReadLog(std::move(bytes), options);
    if (std::ranges::all_of(trace.tables, [](const auto& table) { return table.ids.empty(); })) {
      throw InputError("the chosen columns hold no id");
    }
    return trace;
  } catch (const InputError& error) {
    throw InputError(StrFormat("{}: {}", Printable(path.string()), error.what()));
  }
}

}  // namespace recperf::bench
