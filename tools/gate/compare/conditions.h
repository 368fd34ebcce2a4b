// Decides from the files' contexts what may be compared.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/gate/results/result_file.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::comparison {

// Each line says what differs. A key that only one side has cannot differ.
struct Conditions {
  std::vector<std::string> other_workload;    // Nothing may be judged, and nothing can pass.
  std::vector<std::string> against_counters;  // The work itself differs.
  std::vector<std::string> against_metric;    // No benchmark's time or speedup may be judged.
  std::vector<std::string> against_disk;      // Those of benchmarks on a disk may not.
  std::vector<std::string> warnings;
};

Conditions CompareConditions(std::span<const results::ResultFile> base,
                             std::span<const results::ResultFile> next, verdict::Metric metric);

}  // namespace recperf::comparison
