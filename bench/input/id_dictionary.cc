#include "bench/input/id_dictionary.h"

#include <bit>

#include "bench/input/cell_value.h"
#include "bench/input/log_text.h"
#include "lib/core/checksum.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// Spellings are compared only among a column's first text ids, to bound time and memory.
constexpr size_t kMostFolded = 10'000;

bool LooksLikeList(std::string_view cell) {
  return cell.starts_with('[') || cell.find_first_of(" \t,;^|\1\2") != std::string_view::npos ||
         cell.find("::") != std::string_view::npos;
}

}  // namespace

void IdDictionary::Tally::Add(std::string_view cell, int64_t line) {
  if (count++ == 0) first = StrFormat("{} in line {}", Quoted(cell), line);
}

int64_t IdDictionary::Number(std::string_view cell, int64_t line) {
  const CellValue value = ParseCell(cell);
  const auto refuse = [&](std::string_view why) {
    return InputError(
        StrFormat("line {}, column {}: {} {}", line, Quoted(column_), Quoted(cell), why));
  };
  switch (value.kind) {
    case CellValue::Kind::kMissing:
      missing_.Add(cell, line);
      [[fallthrough]];
    case CellValue::Kind::kEmpty:
      return kNoId;
    case CellValue::Kind::kRounded:
      throw refuse("has lost digits as a floating-point number; export ids as integers or text");
    case CellValue::Kind::kFraction:
      if (role_ == Role::kIds) throw refuse("is a fraction, not an id; choose other --columns");
      [[fallthrough]];
    case CellValue::Kind::kText:
      return NumberText(cell, line);
    case CellValue::Kind::kInteger:
      break;
  }
  ++integer_cells_;
  integer_widths_ |= uint64_t{1} << (cell.size() % 64);
  if (cell.size() > 1 && cell[0] == '0' && IsDigit(cell[1])) zero_padded_.Add(cell, line);
  const auto [entry, added] = integers_[value.negative ? 1 : 0].try_emplace(value.integer, size_);
  size_ += added ? 1 : 0;
  return entry->second;
}

int64_t IdDictionary::NumberText(std::string_view cell, int64_t line) {
  text_.Add(cell, line);
  const auto [entry, added] = texts_.try_emplace(cell, size_);
  if (added) {
    ++size_;
    if (role_ == Role::kIds && LooksLikeList(cell)) lists_.Add(cell, line);
    if (folded_.size() < kMostFolded && !folded_.insert(FoldName(cell)).second) {
      near_twins_.Add(cell, line);
    }
  }
  return entry->second;
}

std::vector<int64_t> IdDictionary::Values() const {
  std::vector<int64_t> values(size_);
  for (const auto& [value, number] : integers_[0]) values[number] = static_cast<int64_t>(value);
  for (const auto& [value, number] : integers_[1]) values[number] = static_cast<int64_t>(-value);
  for (const auto& [text, number] : texts_)
    values[number] = static_cast<int64_t>(internal::Checksum(text));
  return values;
}

void IdDictionary::AddNotes(std::vector<std::string>& notes) const {
  const auto note = [&](const Tally& tally, std::string_view what, std::string_view remedy = "") {
    if (tally.count == 0) return;
    notes.push_back(
        StrFormat("column {}: {}, such as {}{}", Quoted(column_), what, tally.first, remedy));
  };
  note(missing_, StrFormat("took {} marks of a missing value as empty", missing_.count));
  note(lists_, "took each cell as one id, though some look like lists",
       "; if they are, give --list-separator, or --bag-per-line for whole lines");
  note(near_twins_, "kept apart ids that differ only in case, spaces or dashes");
  if (text_.count * 4 < integer_cells_ && lists_.count == 0) {
    note(text_, StrFormat("took {} cells that are not whole numbers as ids too", text_.count));
  }
  if (std::popcount(integer_widths_) > 1) note(zero_padded_, "ignored leading zeros");
}

}  // namespace recperf::bench
