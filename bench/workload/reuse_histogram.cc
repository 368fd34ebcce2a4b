#include "bench/workload/reuse_histogram.h"

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {

void ReuseHistogram::Check() const {
  int64_t last_count = 0;
  double ids = 0;
  double distinct = 0;
  for (const ReuseBucket& bucket : buckets) {
    if (bucket.min_count < 1 || bucket.min_count - 1 != last_count ||
        bucket.max_count < bucket.min_count) {
      throw InputError(StrFormat("the reuse bucket {} to {} does not follow on from count {}",
                                 bucket.min_count, bucket.max_count, last_count));
    }
    if (bucket.id_share < 0 || bucket.distinct_share < 0) {
      throw InputError(StrFormat("the reuse bucket {} to {} has a negative share", bucket.min_count,
                                 bucket.max_count));
    }
    last_count = bucket.max_count;
    ids += bucket.id_share;
    distinct += bucket.distinct_share;
  }
  constexpr double kRounding = 0.02;
  if (!(std::abs(ids - 1) <= kRounding && std::abs(distinct - 1) <= kRounding)) {
    throw InputError(
        StrFormat("reuse shares must add up to 1, but give {:.3f} for ids and {:.3f} for "
                  "distinct ids",
                  ids, distinct));
  }
  if (!std::isfinite(mean_reuse) || mean_reuse < 1) {
    throw InputError(StrFormat("the mean reuse must be at least 1, not {}", mean_reuse));
  }
}

ReuseHistogram MetaReuse2021() {
  // The source leaves its last bucket open; it ends here at the next power of two.
  return {.buckets = {{1, 1, 0.069, 0.473},
                      {2, 2, 0.044, 0.152},
                      {3, 4, 0.068, 0.139},
                      {5, 8, 0.101, 0.112},
                      {9, 16, 0.121, 0.072},
                      {17, 32, 0.104, 0.032},
                      {33, 64, 0.073, 0.011},
                      {65, 128, 0.058, 0.005},
                      {129, 256, 0.052, 0.002},
                      {257, 512, 0.050, 0.001},
                      {513, 1024, 0.049, 0},
                      {1025, 2048, 0.048, 0},
                      {2049, 4096, 0.048, 0},
                      {4097, 8192, 0.043, 0},
                      {8193, 16384, 0.031, 0},
                      {16385, 32768, 0.023, 0},
                      {32769, 65536, 0.019, 0}},
          .mean_reuse = 887'017'990.0 / 128'435'723.0};
}

}  // namespace recperf::bench
