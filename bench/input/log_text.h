// Small operations on the UTF-8 text of a log's cells.

#pragma once

#include <string>
#include <string_view>

namespace recperf::bench {

inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Without the spaces, tabs and no-break spaces around it.
std::string_view Trim(std::string_view text);

// In lower case and without spaces, '_' and '-': "Movie ID" and "movie_id" give "movieid".
std::string FoldName(std::string_view name);

}  // namespace recperf::bench
