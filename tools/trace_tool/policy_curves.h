// What each policy of the SSD TBE's cache makes of a log, and the best that any could.

#pragma once

#include <cstdint>
#include <vector>

#include "bench/input/trace.h"

namespace recperf {

// A cache that all tables share, and that starts empty. As in a training step, each distinct row of
// a batch counts once, and a batch's rows are all cached together even if they exceed the cache.
struct PolicyHits {
  int64_t lookups = 0;
  int64_t lru = 0;
  int64_t frequency = 0;
  int64_t best = 0;        // of a policy that knows all coming batches
  bool overflows = false;  // the mean batch has more rows than the cache
};

// For each cache size. `batch_size` is as for Trace::EndOfBatch.
std::vector<PolicyHits> HitsOfPolicies(const bench::Trace& trace, int64_t batch_size,
                                       const std::vector<int64_t>& cache_rows);

}  // namespace recperf
