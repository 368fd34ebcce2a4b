// The embedding kernels that only read rows. Tests also run them on the host.

#pragma once

#include <cstdint>

#include "kernels/cuda/embedding_warp.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/row_rules.h"

namespace recperf::kernels::cuda {

// A lane sums kCount adjacent columns, in the order of the bag's ids.
template <class T, int kCount>
__device__ __forceinline__ void PoolColumns(const Bags& bags, const Feature& feature, int64_t bag,
                                            float* out) {
  constexpr int kRowsInFlight = 4;
  const Field weights = feature.table.weights;
  const int64_t first = bags.offsets[bag];
  const int64_t stop = bags.offsets[bag + 1];
  const float length = feature.mean && stop > first ? static_cast<float>(stop - first) : 1;
  for (int64_t pack = Lane(); pack * kCount < feature.table.dim; pack += kWarp) {
    Pack<float, kCount> sums{};
    for (int64_t i = first; i < stop; i += kRowsInFlight) {
      Pack<T, kCount> rows[kRowsInFlight]{};
      float scales[kRowsInFlight]{};
      RECPERF_UNROLL
      for (int r = 0; r < kRowsInFlight; ++r) {
        if (i + r >= stop || bags.rows[i + r] < 0) continue;
        rows[r] = reinterpret_cast<const Pack<T, kCount>*>(weights.At(bags.rows[i + r]))[pack];
        scales[r] = bags.sample_weights == nullptr ? 1 : bags.sample_weights[i + r];
      }
      RECPERF_UNROLL
      for (int r = 0; r < kRowsInFlight; ++r) {
        RECPERF_UNROLL
        for (int c = 0; c < kCount; ++c)
          sums.values[c] = fmaf(scales[r], static_cast<float>(rows[r].values[c]), sums.values[c]);
      }
    }
    RECPERF_UNROLL
    for (int c = 0; c < kCount; ++c) sums.values[c] /= length;
    reinterpret_cast<Pack<float, kCount>*>(out)[pack] = sums;
  }
}

template <class T>
__device__ __forceinline__ void PoolBag(const Bags& bags, const Feature& feature, int64_t bag,
                                        float* out) {
  const Field& weights = feature.table.weights;
  const bool aligned =
      feature.table.dim % 4 == 0 &&
      reinterpret_cast<uintptr_t>(out) % sizeof(Pack<float, 4>) == 0 &&
      (reinterpret_cast<uintptr_t>(weights.data) | weights.stride) % sizeof(Pack<T, 4>) == 0;
  if (aligned) {
    PoolColumns<T, 4>(bags, feature, bag, out);
  } else {
    PoolColumns<T, 1>(bags, feature, bag, out);
  }
}

// A warp for each bag.
static __global__ void __launch_bounds__(kEmbeddingThreads)
    PooledLookup(const __grid_constant__ Batch batch, float* output) {
  const int64_t bag = WarpNumber();
  if (bag >= batch.bags.num_bags) return;
  const Feature& feature = FeatureOf(batch, bag);
  float* out = output + feature.OutputOf(bag);
  switch (feature.table.weights.precision) {
    case Precision::kFloat32:
      return PoolBag<float>(batch.bags, feature, bag, out);
    case Precision::kFloat16:
      return PoolBag<__half>(batch.bags, feature, bag, out);
    case Precision::kBFloat16:
      return PoolBag<__nv_bfloat16>(batch.bags, feature, bag, out);
  }
}

// A warp for each id.
static __global__ void __launch_bounds__(kEmbeddingThreads)
    WeightGradients(const __grid_constant__ Batch batch, const float* grad_output,
                    float max_gradient, float* out) {
  const Bags& bags = batch.bags;
  const int64_t position = WarpNumber();
  if (position >= bags.num_ids) return;
  float sum = 0;
  if (const int64_t row = bags.rows[position]; row >= 0) {
    const int64_t bag = BagOf(bags, position);
    const Feature& feature = FeatureOf(batch, bag);
    const float* gradient = grad_output + feature.OutputOf(bag);
    for (int c = Lane(); c < feature.table.dim; c += kWarp)
      sum = fmaf(Clip(gradient[c], max_gradient), LoadElement(feature.table.weights, row, c), sum);
    sum = WarpSum(sum);
    if (feature.mean) sum /= static_cast<float>(bags.offsets[bag + 1] - bags.offsets[bag]);
  }
  if (Lane() == 0) out[position] = sum;
}

}  // namespace recperf::kernels::cuda
