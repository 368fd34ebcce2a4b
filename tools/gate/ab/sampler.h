// The two ways to get one fresh pair's worth of evidence on some benchmarks.

#pragma once

#include <memory>
#include <random>
#include <vector>

#include "lib/support/process/wait.h"
#include "tools/gate/ab/ledger.h"
#include "tools/gate/ab/options.h"
#include "tools/gate/ab/pair.h"

namespace recperf::lockstep {

struct Sampling {
  const Options& options;
  Ledger& ledger;
  process::Deadline deadline;
  double start_seconds = 0;  // What it takes to start a process.
  // Scripts take seconds to start. So the pair that has greeted is the first to be timed, and each
  // pair records the ranges of what looks slower, after its timed slices.
  std::unique_ptr<Pair> greeted;
  bool records_ranges = false;
  std::mt19937_64 random{std::random_device()()};
};

// Both record their findings in each benchmark's entry, and may stop before the last.

// For binaries with our harness. Throws Broken if a side does not even start.
void SampleInLockstep(const std::vector<Entry*>& rows, Sampling* sampling);

// For any Google Benchmark binaries: short whole runs of each, one right after the other.
void SampleWholeRuns(const std::vector<Entry*>& rows, Sampling* sampling);

}  // namespace recperf::lockstep
