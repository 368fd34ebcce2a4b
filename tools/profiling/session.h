// Runs a benchmark binary and nsys. Every call can throw process::Interrupted.

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lib/support/process/child.h"
#include "tools/profiling/find_nsys.h"
#include "tools/profiling/range_tree.h"

namespace recperf::profiling {

struct SessionOptions {
  std::vector<std::string> benchmark;  // the binary, then its flags
  std::vector<std::string> nsys_flags;
  bool gpu = false;
  std::filesystem::path scratch;
};

// The selected benchmarks, less "/manual_time". Throws InputError with the binary's own complaint.
std::vector<std::string> ListRows(const SessionOptions& options);

struct Capture {
  std::optional<std::string> skipped;  // the reason; there is no report then
  std::vector<std::string> warnings;   // the benchmark's, about this machine or build
  std::filesystem::path report;        // in the scratch folder, until the next capture
};

// Throws std::runtime_error if the benchmark or nsys fails.
Capture CaptureRow(const Nsys& nsys, const SessionOptions& options, const std::string& row);
RangeTree ReadReport(const Nsys& nsys, const SessionOptions& options,
                     const std::filesystem::path& report);

struct ProgramCapture {
  process::Exit exit;
  std::filesystem::path report;  // in the scratch folder
};

// The whole run of any program, whose output goes to our standard error. Throws std::runtime_error
// if that leaves no report.
ProgramCapture CaptureProgram(const Nsys& nsys, const SessionOptions& options,
                              const std::vector<std::string>& command);
// With the ranges of all domains. It may be empty.
RangeTree ReadAnyReport(const Nsys& nsys, const SessionOptions& options,
                        const std::filesystem::path& report);

}  // namespace recperf::profiling
