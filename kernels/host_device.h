#pragma once

#include <cstdint>

// Marks a rule that is written once and used by both the CPU and the CUDA kernels.
#ifdef __CUDACC__
#define RECPERF_HOST_DEVICE __host__ __device__
#else
#define RECPERF_HOST_DEVICE
#endif

// Unrolling in GPU code, where it decides what stays in registers.
#ifdef __CUDA_ARCH__
#define RECPERF_UNROLL _Pragma("unroll")
#define RECPERF_NO_UNROLL _Pragma("unroll 1")
#else
#define RECPERF_UNROLL
#define RECPERF_NO_UNROLL
#endif

namespace recperf::kernels {

RECPERF_HOST_DEVICE constexpr int64_t CeilDiv(int64_t count, int64_t each) {
  return (count + each - 1) / each;
}

}  // namespace recperf::kernels
