#pragma once

#include <memory>

#include "bench/harness/row.h"

namespace recperf::bench {

// The same benchmark with the counter `overhead_ns`: our time per call less the baseline's, each
// the median of its slices. It is negative where we are faster.
std::unique_ptr<Row> WithOverhead(std::unique_ptr<Row> row);

}  // namespace recperf::bench
