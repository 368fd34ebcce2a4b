// How every kernel is launched, and where its threads are. No file uses <<<>>>, so that tests can
// give the launch code to a host compiler too.

#pragma once

#include <cstdint>

#include "kernels/cuda/runtime.h"
#include "kernels/host_device.h"

namespace recperf::kernels::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = ~0U;
inline constexpr int kBlockThreads = 128;
inline constexpr int kBlockWarps = kBlockThreads / kWarp;

// For __launch_bounds__. From sm_100 on, the same code takes a few more registers, and would spill.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
inline constexpr int kFewerBlocks = 1;
#else
inline constexpr int kFewerBlocks = 0;
#endif

struct Grid {
  int64_t blocks;
  int threads = kBlockThreads;
};

inline Grid ThreadForEach(int64_t count) { return {CeilDiv(count, kBlockThreads)}; }
inline Grid WarpForEach(int64_t count) { return {CeilDiv(count, kBlockWarps)}; }

// REQUIRES: there is a block.
template <class... Parameters, class... Arguments>
void Launch(const char* what, void (*kernel)(Parameters...), Grid grid, Stream stream,
            const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.stream = static_cast<cudaStream_t>(stream);
  CheckQueued(cudaLaunchKernelEx(&config, kernel, arguments...), what);
}

__device__ __forceinline__ int64_t ThreadNumber() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ int64_t GridThreads() {
  return static_cast<int64_t>(gridDim.x) * blockDim.x;
}
__device__ __forceinline__ int64_t WarpNumber() { return ThreadNumber() / kWarp; }
__device__ __forceinline__ int64_t GridWarps() { return GridThreads() / kWarp; }
__device__ __forceinline__ int Lane() { return static_cast<int>(threadIdx.x % kWarp); }

}  // namespace recperf::kernels::cuda
