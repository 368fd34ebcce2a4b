// The Markdown tables of the results page. Text from the files stays text.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/gate/results/result_file.h"
#include "tools/result_tables/targets.h"

namespace recperf::result_tables {

// A benchmark, and its file's name if other files have such a benchmark too.
struct Shown {
  const results::Row* row;
  std::string file;
};

// The hardware, and each file's command and commit.
std::string RunsTable(std::span<const results::ResultFile> files);

// A line for each benchmark: time, speedup with its interval, share of the ceiling, `counters` and
// targets. A column that would be empty is left out.
std::string RowsTable(std::span<const Shown> rows, const std::vector<std::string>& counters,
                      const Targets& targets);

// A line for each group: the geometric mean of its speedups on one thread and, apart, on more; the
// lowest; and the targets. REQUIRES: every benchmark HasSpeedup.
std::string MeansTable(std::span<const Shown> rows, const Targets& targets);

bool HasSpeedup(const results::Row& row);

// Whether a line could be part of what these functions return.
bool IsTableLine(const std::string& line);

}  // namespace recperf::result_tables
