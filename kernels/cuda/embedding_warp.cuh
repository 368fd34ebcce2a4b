// What the embedding kernels have in common: one warp does one bag, id or row.

#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "kernels/cuda/embedding.h"

namespace recperf::kernels::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kEmbeddingThreads = 128;

inline int64_t BlocksForThreads(int64_t threads) {
  return (threads + kEmbeddingThreads - 1) / kEmbeddingThreads;
}
inline int64_t BlocksForWarps(int64_t warps) { return BlocksForThreads(warps * kWarp); }

__device__ __forceinline__ int64_t ThreadNumber() {
  return static_cast<int64_t>(blockIdx.x) * kEmbeddingThreads + threadIdx.x;
}
__device__ __forceinline__ int64_t WarpNumber() { return ThreadNumber() / kWarp; }
__device__ __forceinline__ int Lane() { return static_cast<int>(threadIdx.x % kWarp); }

// Every lane gets the same bits.
__device__ __forceinline__ float WarpSum(float value) {
  RECPERF_UNROLL
  for (int mask = kWarp / 2; mask > 0; mask /= 2) value += __shfl_xor_sync(~0U, value, mask);
  return value;
}

// The first of `count` ranges whose end(range) is above `value`.
template <class End>
__device__ __forceinline__ int64_t RangeOf(int64_t value, int64_t count, const End& end) {
  int64_t low = 0;
  for (int64_t high = count - 1; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (end(middle) > value) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

__device__ __forceinline__ int64_t BagOf(const Bags& bags, int64_t position) {
  return RangeOf(position, bags.num_bags, [&](int64_t bag) { return bags.offsets[bag + 1]; });
}

__device__ __forceinline__ const Feature& FeatureOf(const Batch& batch, int64_t bag) {
  const Feature* features = batch.features;
  return features[RangeOf(bag, batch.num_features, [&](int64_t f) { return features[f].end_bag; })];
}

__device__ __forceinline__ float LoadElement(const Field& field, int64_t row, int column) {
  const std::byte* at = field.At(row);
  switch (field.precision) {
    case Precision::kFloat32:
      return reinterpret_cast<const float*>(at)[column];
    case Precision::kFloat16:
      return __half2float(reinterpret_cast<const __half*>(at)[column]);
    case Precision::kBFloat16:
      return __bfloat162float(reinterpret_cast<const __nv_bfloat16*>(at)[column]);
  }
  __builtin_unreachable();
}

}  // namespace recperf::kernels::cuda
