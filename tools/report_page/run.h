// Joins result files into runs: sets of benchmarks that belong in one table.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/gate/results/result_file.h"

namespace recperf::report {

// One argument of the command line: a file, or a folder with a file for each process.
using Input = std::vector<results::ResultFile>;

struct Run {
  std::vector<const results::ResultFile*> files;
  // A benchmark that several processes measured has one sample from each, and the worst status.
  std::vector<results::Row> rows;
};

// Files join only if their setup and commit are the same. Files of different inputs must also have
// no benchmark in common. The runs point into `inputs`.
std::vector<Run> JoinRuns(std::span<const Input> inputs);

bool HaveARowInCommon(const Input& first, const Input& second);

// The file's name with its folder, such as "main/suite.json", or the folder and a count.
std::string ShortPath(const results::ResultFile& file, size_t files = 1);

// The machine and the build that a file was measured with.
struct Setup {
  explicit Setup(const results::ResultFile& file);

  bool operator==(const Setup&) const = default;

  // Such as "AMD EPYC 7B13, 2 CPUs · opt build · libtorch 2.10".
  std::string Describe() const;

  // What differs from `before`, such as "machine, libtorch".
  std::string ChangeFrom(const Setup& before) const;

  // The host's name is left out: containers get a new one for each run.
  std::string machine;
  std::string caches;
  std::string build;
  std::string libtorch;
};

// The file's commit cut to seven digits, with any "-dirty". Empty if it records none.
std::string ShortCommit(const results::ResultFile& file);

}  // namespace recperf::report
