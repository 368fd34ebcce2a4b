// A log with one JSON object in each line. Its columns are the keys of the first lines. A key of a
// nested object is named as in user.id, and an array is a list of cells.

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bench/input/byte_stream.h"
#include "bench/input/log_rows.h"

namespace recperf::bench {

// By a file's first bytes.
bool IsJsonLines(std::string_view start);

// `notes` must outlive the result. If `names` is not empty, those are the columns.
std::unique_ptr<LogRows> OpenJsonLines(ByteStream bytes, std::vector<std::string>& notes,
                                       const Cells& names = {});

}  // namespace recperf::bench
