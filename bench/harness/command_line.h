#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bench/harness/family.h"

namespace recperf::bench {

struct CommandLine {
  Options options;
  // For Google Benchmark: the program's name, our defaults, then the user's --benchmark_* flags
  // other than --benchmark_out.
  std::vector<std::string> benchmark_args;
  std::filesystem::path out;
  std::filesystem::path perfetto_out;
  std::string filter;
  double min_seconds = 0;  // --benchmark_min_time, unless it counts iterations
  int64_t repetitions = 1;
  bool exact_iterations = false;  // --benchmark_min_time=Nx
  bool console = true;            // no other --benchmark_format
  bool list_only = false;
  bool dry_run = false;

  // Above 0: run the benchmarks for a profiler, for this many seconds each, and report no times.
  double capture_seconds = 0;
  std::optional<Side> side;
};

// Returns the exit code instead if it has printed help or a usage error. Throws InputError.
// REQUIRES: called once.
std::variant<CommandLine, int> ParseCommandLine(int argc, const char* const* argv);

}  // namespace recperf::bench
