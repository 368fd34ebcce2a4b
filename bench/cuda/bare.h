// Bare memory traffic on a GPU, with no arithmetic: the ceilings of its benchmarks. Each function
// queues one kernel. REQUIRES: addresses and sizes are multiples of 16.

#pragma once

#include <cstdint>

#include "kernels/cuda/runtime.h"
#include "kernels/host_device.h"
#include "kernels/tbe_kinds.h"

namespace recperf::bench {

// `addresses`, which is on the GPU too, has that of each row. With `rewrite`, each is also written
// back unchanged.
void BareGather(const int64_t* addresses, int64_t count, int64_t row_bytes, bool rewrite,
                kernels::cuda::Stream stream);
void BareRead(const void* data, int64_t bytes, kernels::cuda::Stream stream);

// Element i of an array that the host can check without a copy of it. It is exact in float16.
RECPERF_HOST_DEVICE inline float PatternAt(uint64_t i) {
  return static_cast<float>((i * 0x9E3779B97F4A7C15 >> 57) & 127) / 64 - 1;
}
// REQUIRES: float32 or float16.
void FillPattern(void* data, int64_t count, Precision precision, kernels::cuda::Stream stream);

}  // namespace recperf::bench
