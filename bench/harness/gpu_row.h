// Times a benchmark on a GPU, with events on libtorch's current stream.
//
// Each iteration is one cold sample: flush each GPU's L2 cache, wait for that, hold the stream,
// queue start event, work and stop event, then let go. Holding keeps the host's launch time out of
// the sample; it is reported apart, as `launch_seconds` and `baseline_launch_seconds`.
//
// Work that waits for the GPU, or overfills its queue, would deadlock behind a held stream. So the
// hold times out, and a benchmark on which any side makes it do so runs without. The label says
// which.
//
// A job pays for the slower of host and GPU. `wall_seconds` and `baseline_wall_seconds` are those
// of calls that are made back to back, with warm caches, and `wall_speedup` is their ratio.
//
// A benchmark with background work keeps its own clock, and must wait for the GPU itself.

#pragma once

#include <memory>
#include <vector>

#include "bench/harness/row.h"
#include "bench/harness/tuned_baseline.h"

namespace recperf::bench {

// Pass `hold` = false where host work belongs to the job, as in a staged transfer. `other_gpus`
// also take part in the benchmark, and must be done when `gpu` is. The baseline is the fastest of
// the benchmark's own and `others`, by each of the two clocks.
std::unique_ptr<Row> OnGpu(std::unique_ptr<Row> row, int gpu, bool hold,
                           const std::vector<int>& other_gpus = {},
                           std::vector<OtherWay> others = {});

}  // namespace recperf::bench
