// Small operations on the UTF-8 text of a log's cells.

#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace recperf::bench {

inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Without the spaces, tabs and no-break spaces around it.
std::string_view Trim(std::string_view text);

// In lower case and without spaces, '_' and '-': "Movie ID" and "movie_id" give "movieid".
std::string FoldName(std::string_view name);

// Of a column named with its type, as in RecBole's user_id:token. Otherwise the whole name.
inline std::string_view BareName(std::string_view name) { return name.substr(0, name.find(':')); }

// What is between one of these pairs of characters, if `text` starts and ends with it.
std::string_view Inside(std::string_view text, std::initializer_list<std::string_view> pairs);

// Python, NumPy and SQL write a list in brackets, and its texts in quotes.
template <class Take>
void ForEachInList(std::string_view cell, std::string_view separator, const Take& take) {
  cell = Inside(cell, {"[]", "{}", "()"});
  const bool spaces = separator == " ";
  while (true) {
    const size_t end = spaces ? cell.find_first_of(" \t\n") : cell.find(separator);
    take(Inside(Trim(cell.substr(0, end)), {"''", "\"\""}));
    if (end == std::string_view::npos) return;
    cell.remove_prefix(end + separator.size());
  }
}

}  // namespace recperf::bench
