#include "bench/input/ratings.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "bench/input/byte_stream.h"
#include "bench/input/cell_value.h"
#include "bench/input/id_dictionary.h"
#include "bench/input/log_columns.h"
#include "bench/input/log_reader.h"
#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// Of user, item and rating, as FoldName gives them.
const std::array<Cells, 3> kUsualNames = {
    Cells{"userid", "user", "uid", "customerid", "customer", "reviewerid"},
    Cells{"itemid", "item", "movieid", "movie", "productid", "product", "bookid", "asin", "isbn"},
    Cells{"rating", "ratings", "score", "stars", "overall", "bookrating"}};

size_t ChooseColumn(const LogLayout& layout, size_t role) {
  if (layout.names.front() == "1") return FindColumn(layout, std::to_string(role + 1));
  for (const std::string& usual : kUsualNames[role]) {
    for (const std::string& name : layout.names) {
      if (FoldName(BareName(name)) == usual) return FindColumn(layout, name);
    }
  }
  throw InputError(StrFormat("no column is named like '{}'; give --columns USER,ITEM,RATING",
                             kUsualNames[role][0]));
}

bool IsAbsent(std::string_view cell) {
  const CellValue::Kind kind = ParseCell(cell).kind;
  return kind == CellValue::Kind::kEmpty || kind == CellValue::Kind::kMissing;
}

float ParseRating(std::string_view cell, int64_t line) {
  std::string text(cell.substr(cell.starts_with('+') ? 1 : 0));
  if (const size_t comma = text.find(','); comma != std::string::npos) {
    if (text.size() - comma == 4) {
      throw InputError(StrFormat("the comma of {} in line {} may mark decimals or thousands",
                                 Quoted(cell), line));
    }
    text[comma] = '.';
  }
  const float value = ParseNumber<float>(text).value_or(NAN);
  if (!std::isfinite(value)) {
    throw InputError(StrFormat("the rating {} in line {} is no number", Quoted(cell), line));
  }
  return value;
}

Ratings Read(const std::filesystem::path& path, const std::vector<std::string>& names) {
  Ratings ratings;
  LogReader log(ByteStream(path), names, ratings.notes);
  const LogLayout& layout = log.layout();
  std::array<size_t, 3> columns{};
  for (size_t role = 0; role < columns.size(); ++role) {
    columns[role] = names.empty() ? ChooseColumn(layout, role) : FindColumn(layout, names[role]);
  }
  const auto [user, item, rating] = columns;
  if (user == item || user == rating || item == rating) {
    throw InputError("user, item and rating need a column each");
  }
  if (names.empty()) {
    ratings.notes.push_back(
        StrFormat("took user, item and rating from {}, {} and {}; choose with --columns",
                  Quoted(ColumnName(layout, user)), Quoted(ColumnName(layout, item)),
                  Quoted(ColumnName(layout, rating))));
  }

  IdDictionary users(ColumnName(layout, user), IdDictionary::Role::kIds);
  IdDictionary items(ColumnName(layout, item), IdDictionary::Role::kIds);
  int64_t skipped = 0;
  while (log.Next()) {
    const std::vector<std::string_view>& cells = log.cells();
    if (std::ranges::any_of(columns, [&](size_t column) { return IsAbsent(cells[column]); })) {
      ++skipped;
      continue;
    }
    ratings.users.push_back(users.Number(cells[user], log.line()));
    ratings.items.push_back(items.Number(cells[item], log.line()));
    ratings.values.push_back(ParseRating(cells[rating], log.line()));
  }
  if (ratings.values.empty()) throw InputError("no line has a user, an item and a rating");

  ratings.unique_users = users.size();
  ratings.unique_items = items.size();
  users.AddNotes(ratings.notes);
  items.AddNotes(ratings.notes);
  if (skipped > 0) {
    ratings.notes.push_back(StrFormat("skipped {} line(s) without user, item or rating", skipped));
  }
  if (log.LastLineIsOpen()) {
    ratings.notes.emplace_back("the last line has no line end: check that the file is not cut off");
  }
  return ratings;
}

}  // namespace

Ratings ReadRatings(const std::filesystem::path& path, const std::vector<std::string>& columns) {
  if (!columns.empty() && columns.size() != 3) {
    throw InputError("--columns takes three: USER,ITEM,RATING");
  }
  try {
    return Read(path, columns);
  } catch (const InputError& error) {
    throw InputError(StrFormat("{}: {}", Printable(path.string()), error.what()));
  }
}

}  // namespace recperf::bench
