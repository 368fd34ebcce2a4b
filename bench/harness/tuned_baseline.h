// Gives a CPU benchmark the best baseline that a skilled user would find, and keeps the plain one
// beside it as the benchmark's `defaults`.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bench/harness/row.h"

namespace recperf::bench {

// One iteration of another way to do the baseline's job. The benchmark's Check should cover it.
struct OtherWay {
  std::string name;
  std::function<void()> run;
  // If not empty, a GPU benchmark reports speedup_over_COUNTER, whichever way is the fastest.
  std::string counter;
};

// When the baseline is first needed, a trial picks the fastest of the benchmark's own and `others`.
// In a benchmark that moves 2 MiB or more, each is also tried with libtorch's allocations on huge
// pages, which users get with THP_MEM_ALLOC_ENABLE=1. REQUIRES: the benchmark's Prepare does
// nothing.
std::unique_ptr<Row> WithTunedBaseline(std::unique_ptr<Row> row, std::vector<OtherWay> others = {});

}  // namespace recperf::bench
