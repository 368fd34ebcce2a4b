// Where the reports go.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace recperf::profiling {

bool IsReport(const std::filesystem::path& path);

// One path for each benchmark. If `output` is a folder, the files in it are named after their
// benchmarks. Otherwise a single benchmark gets `output` itself, and several get it with their
// names added. All end in .nsys-rep. Throws InputError if one cannot be written, or holds anything
// but a report.
std::vector<std::filesystem::path> ReportPaths(const std::filesystem::path& output,
                                               const std::vector<std::string>& rows);

// Copies `report` to `path` in one step, under the same condition.
void SaveReport(const std::filesystem::path& report, const std::filesystem::path& path);

}  // namespace recperf::profiling
