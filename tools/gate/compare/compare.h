// Compares saved results. docs/regression-gate.md states the rules.
//
//   const verdict::Comparison comparison = Compare(ReadResults(base), ReadResults(next), {});

#pragma once

#include <span>

#include "tools/gate/results/result_file.h"
#include "tools/gate/verdict/row_rules.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::comparison {

struct Options {
  verdict::Metric metric = verdict::Metric::kTime;
  double threshold = 0.05;  // The slowdown that matters, as a fraction.
  verdict::RowRules rules;
};

// Each file stands for one process. Throws InputError for a filter that is malformed or keeps no
// benchmark, and for renames that merge benchmarks. REQUIRES: neither side is empty.
verdict::Comparison Compare(std::span<const results::ResultFile> base,
                            std::span<const results::ResultFile> next, const Options& options);

}  // namespace recperf::comparison
