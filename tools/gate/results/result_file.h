// Reads Google Benchmark JSON, ours or anyone's, into plain structs.
//
//   const ResultFile file = ReadResultFile("base.json");
//   for (const Row& row : file.rows) Plot(row.name, row.real_ns.Typical(), row.Counter("speedup"));

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace recperf::results {

// What a run with --benchmark_report_aggregates_only leaves of a quantity.
struct Aggregates {
  double mean = 0;
  double stddev = 0;  // NaN if the file has none.
  int64_t count = 0;
};

// One quantity of one benchmark. Values may be zero, infinite or NaN.
struct Series {
  std::vector<double> samples;           // One for each repetition that succeeded.
  std::optional<Aggregates> aggregates;  // Set only when there are no samples.

  // The median sample, else the mean, else NaN.
  double Typical() const;
};

// Ordered so that the worst outcome of several repetitions is their maximum.
enum class RowStatus { kSkipped, kMeasured, kFailed };

// All repetitions of one benchmark.
struct Row {
  std::string name;    // `run_name`, else `name`.
  int occurrence = 0;  // Tells apart benchmarks that share a name: 0, 1, ... in index order.
  RowStatus status = RowStatus::kSkipped;
  std::string message;  // Why it failed or was skipped.
  std::string label;
  Series real_ns;  // Per iteration.
  Series cpu_ns;
  std::map<std::string, Series, std::less<>> counters;

  // The counter's typical value, or nothing if the benchmark lacks it.
  std::optional<double> Counter(std::string_view counter) const;

  // By NAME, the typical values of the counters stage_NAME_seconds that are finite and not
  // negative.
  std::map<std::string, double> StageNanoseconds() const;

  // Whether its time depends on the disk. Before benchmarks said so themselves, those of two
  // families did.
  bool UsesDisk() const {
    return Counter("uses_disk")
               .value_or(name.starts_with("store/") || name.starts_with("ssd_tbe/")) != 0;
  }

  // Whether the peer should have run its vector kernels and did not, which flatters the speedup.
  bool PeerRanSlowKernels() const { return Counter("peer_jit_share") == 0; }
};

// All text is valid UTF-8, but may hold markup and control characters.
struct ResultFile {
  std::filesystem::path path;
  // Strings verbatim; numbers, booleans and lists (`caches`) as compact JSON with sorted keys.
  std::map<std::string, std::string, std::less<>> context;
  std::vector<Row> rows;  // In order of first appearance; never empty.
  std::vector<std::string> warnings;

  // The context's value, or "" if there is none.
  std::string Context(std::string_view key) const;

  // Whether the run was interrupted, so that only some of its benchmarks are here.
  bool Partial() const { return Context("partial") == "true"; }

  // The settings that change the work under one benchmark name, by name. Older files have none.
  std::map<std::string, std::string> Workload() const;
};

// These throw InputError, naming the file and the cause, and salvage nothing. The limits are
// 2 GiB a file, 64 levels of nesting and 4096 bytes a benchmark name.
ResultFile ReadResultFile(const std::filesystem::path& path);
ResultFile ParseResultFile(std::string_view bytes, const std::filesystem::path& path);

// Reads one file, or every visible *.json directly inside a folder, in order of name.
std::vector<ResultFile> ReadResults(const std::filesystem::path& file_or_folder);

}  // namespace recperf::results
