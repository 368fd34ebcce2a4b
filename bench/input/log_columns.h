// Names, finds and chooses the columns of a log.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/input/log_layout.h"

namespace recperf::bench {

// The number that `name` spells, if it is one.
std::optional<size_t> ColumnNumber(std::string_view name);

// Whether a column of this name is likely to hold ids.
bool IsIdName(std::string_view name);

// Names the columns of a log without a header: as their data set does if it is known, else 1, 2...
void NameColumns(size_t width, const LogFormat& format, LogLayout& layout,
                 std::vector<std::string>& notes);

std::vector<size_t> AllColumns(const LogLayout& layout);

// The index of the column with this name or number. Throws InputError unless there is just one.
size_t FindColumn(const LogLayout& layout, std::string_view name);
// The same for several, none of which may be given twice.
std::vector<size_t> FindColumns(const LogLayout& layout, const std::vector<std::string>& names);

// The column's name, or its number if it has none.
std::string ColumnName(const LogLayout& layout, size_t column);

// The columns that seem to hold ids, apart from `bag_column`. Throws InputError if there are none.
std::vector<size_t> ChooseIdColumns(const LogLayout& layout, std::optional<size_t> bag_column,
                                    std::vector<std::string>& notes);

}  // namespace recperf::bench
