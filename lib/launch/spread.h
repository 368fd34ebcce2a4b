#pragma once

#include <ATen/Parallel.h>

#include <cstdint>

namespace recperf {

// at::parallel_for enters an OpenMP region even for one thread, which tiny calls would notice.
template <class Work>
void Spread(int64_t size, int64_t grain, const Work& work) {
  if (size < 2 * grain) {
    work(0, size);
  } else {
    at::parallel_for(0, size, grain, work);
  }
}

}  // namespace recperf
