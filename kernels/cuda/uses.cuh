// How a hot run is cut. It depends on the run's length alone, so dense and SSD tables agree.

#pragma once

#include <cstdint>

#include "kernels/cuda/embedding.h"

namespace recperf::kernels::cuda {

// About the square root, so that summing a chunk and adding up the chunks take equally long.
__device__ __forceinline__ int32_t UsesPerChunk(int32_t uses) {
  const int32_t root = 1 << ((31 - __clz(uses)) / 2);
  return root > kHotUses ? root : kHotUses;
}

// The last one takes the remainder too, so a batch has at most one for every kHotUses ids.
__device__ __forceinline__ int32_t ChunksOf(const Run& run) {
  return run.count >> (31 - __clz(UsesPerChunk(run.count)));
}

}  // namespace recperf::kernels::cuda
