// Times a benchmark on a GPU, with events on libtorch's current stream.
//
// Each iteration is one cold sample: overwrite each GPU's L2 cache, wait for that, hold the stream,
// queue start event, work and stop event, then let go. Holding keeps the host's launch time out of
// the sample; it is reported apart, as `launch_seconds` and `baseline_launch_seconds`.
//
// Work that waits for the GPU, or overfills its queue, would deadlock behind a held stream. So the
// hold times out, and a benchmark on which any side makes it do so runs without. The label says
// which.
//
// A benchmark with background work is never held, and one sample is a whole block of it.

#pragma once

#include <memory>
#include <vector>

#include "bench/harness/row.h"

namespace recperf::bench {

// Pass `hold` = false where host work belongs to the job, as in a staged transfer. `other_gpus`
// also take part in the benchmark, and must be done when `gpu` is.
std::unique_ptr<Row> OnGpu(std::unique_ptr<Row> row, int gpu, bool hold,
                           const std::vector<int>& other_gpus = {});

}  // namespace recperf::bench
