// Each benchmark's value from commit to commit.

#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tools/gate/results/result_file.h"
#include "tools/gate/verdict/verdict.h"
#include "tools/report_page/run.h"

namespace recperf::report {

// A benchmark's values under one setup.
struct TrendLine {
  size_t setup;      // An index into History::setups.
  std::string disk;  // Empty unless the benchmark is one that uses it.
  std::map<std::string, std::string> workload;
  // By index into History::commits: one value for each process.
  std::map<size_t, std::vector<double>> values;
};

struct Trend {
  std::string name;
  int occurrence = 0;
  std::vector<TrendLine> lines;  // In order of first use.
};

struct History {
  // Oldest first: by commit_time if every file has one, else by the date of the run, else by path.
  // A file that records no commit counts as one, named after the file.
  std::vector<std::string> commits;
  std::string order;          // Which of those it was, for people.
  std::vector<Setup> setups;  // In order of first use.
  std::vector<Trend> trends;
};

// REQUIRES: `metric` is time or speedup.
History BuildHistory(std::vector<const results::ResultFile*> files, verdict::Metric metric);

// Reads every visible *.json in `folder` and below. One that is unusable is skipped with a warning,
// so that one crashed run does not spoil every later report. Throws InputError if none is left.
std::vector<results::ResultFile> ReadHistory(const std::filesystem::path& folder,
                                             std::vector<std::string>* warnings);

}  // namespace recperf::report
