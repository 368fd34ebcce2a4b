// How often ids repeat within a stretch of a trace.

#pragma once

#include <cstdint>
#include <vector>

namespace recperf::bench {

// The ids that occur between min_count and max_count times, both included.
struct ReuseBucket {
  int64_t min_count = 1;
  int64_t max_count = 1;
  double id_share = 0;        // Their share of all occurrences.
  double distinct_share = 0;  // Their share of the distinct ids.
};

struct ReuseHistogram {
  std::vector<ReuseBucket> buckets;
  double mean_reuse = 1;  // Occurrences per distinct id.

  // Throws InputError unless the buckets run from a count of 1 upwards without gaps, each kind of
  // share adds up to about 1, and the mean is at least 1.
  void Check() const;
};

// The reuse in Meta's production-like trace fbgemm_t856_bs65536.pt, from the locality statistics
// in github.com/facebookresearch/dlrm_datasets (MIT licence).
ReuseHistogram MetaReuse2021();

}  // namespace recperf::bench
