// Finds the parameters that a set of benchmarks sweeps.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/gate/results/result_file.h"

namespace recperf::report {

struct SweepPoint {
  std::string value;
  double number;  // NaN if the value is not one.
  const results::Row* row;
};

// Benchmarks whose names differ only in the value of one "/name:value" or "/number" part.
struct Sweep {
  std::string pattern;    // Their name, with * for the value.
  std::string parameter;  // "name", or "argument 1" and so on.
  bool numeric = true;
  std::vector<SweepPoint>
      points;  // At least two. Ascending if numeric, else in the benchmarks' order.
};

// Considers only benchmarks with a positive time. The result points into `rows`.
std::vector<Sweep> FindSweeps(std::span<const results::Row> rows);

}  // namespace recperf::report
