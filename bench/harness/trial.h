// Chooses between several ways to do one job, for a baseline or a ceiling.

#pragma once

#include <cstddef>
#include <functional>

namespace recperf::bench {

double SteadySeconds();

// Returns the way, from 0 to ways - 1, with the shortest median time. The ways take turns, because
// machines and disks drift, for three rounds or 0.1 s, whichever is longer. As in a benchmark, a
// turn lasts 1 ms or one call, and starts with the caches as another way left them.
size_t FastestWay(size_t ways, const std::function<void(size_t way)>& run,
                  const std::function<double()>& clock = SteadySeconds);

}  // namespace recperf::bench
