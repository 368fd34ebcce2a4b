// A Parquet file, or a folder of them. Python's pyarrow reads it in a child process, which passes
// the rows on as JSON lines. The command `recperf` names its interpreter in RECPERF_PYTHON.

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bench/input/log_rows.h"

namespace recperf::bench {

inline constexpr std::string_view kParquetMagic = "PAR1\x15";

// `notes` must outlive the result. Without that interpreter, it throws an InputError that gives the
// command to convert the file, with `flags` in it. REQUIRES: the process has one thread.
std::unique_ptr<LogRows> OpenParquet(const std::filesystem::path& path,
                                     const std::vector<std::string>& flags,
                                     std::vector<std::string>& notes);

}  // namespace recperf::bench
