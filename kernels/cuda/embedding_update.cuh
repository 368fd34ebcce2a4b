// The fused backward pass: ListUses, a stable sort of its keys and positions, then FusedUpdate. One
// warp sums a row's gradients in the order of the input, so there are no atomics and results
// repeat. Tests also run these kernels on the host.

#pragma once

#include <cstdint>

#include "kernels/cuda/embedding_warp.cuh"
#include "kernels/row_rules.h"

namespace recperf::kernels::cuda {

struct Use {
  int64_t gradient;  // the float at which its bag's gradient starts
  int32_t feature;
  float scale;
};

// The arrays of an update, each with one entry per id.
struct UpdateArrays {
  Use* uses;
  uint64_t* keys;
  uint64_t* sorted_keys;
  int32_t* positions;
  int32_t* sorted_positions;

  static constexpr int64_t kBytesPerId = sizeof(Use) + 2 * (sizeof(uint64_t) + sizeof(int32_t));

  static UpdateArrays In(std::byte* scratch, int64_t ids) {
    auto* uses = reinterpret_cast<Use*>(scratch);
    auto* keys = reinterpret_cast<uint64_t*>(uses + ids);
    auto* positions = reinterpret_cast<int32_t*>(keys + 2 * ids);
    return {uses, keys, keys + ids, positions, positions + ids};
  }
};

__device__ __forceinline__ uint64_t PrunedKey(const Batch& batch) {
  return ~uint64_t{0} >> (64 - batch.key_bits);
}

// A thread for each id.
static __global__ void __launch_bounds__(kEmbeddingThreads)
    ListUses(const __grid_constant__ Batch batch, UpdateArrays arrays) {
  const Bags& bags = batch.bags;
  const int64_t position = ThreadNumber();
  if (position >= bags.num_ids) return;
  arrays.positions[position] = static_cast<int32_t>(position);
  arrays.keys[position] = PrunedKey(batch);
  if (bags.rows[position] < 0) return;
  const int64_t bag = BagOf(bags, position);
  const Feature& feature = FeatureOf(batch, bag);
  arrays.keys[position] = (feature.table_index << batch.row_bits) | bags.rows[position];
  arrays.uses[position] = {feature.OutputOf(bag), static_cast<int32_t>(&feature - batch.features),
                           ScaleOfUse(bags, feature.mean, bag, position)};
}

// One row's update, as one lane sees it. The row's sums must be known before any of it is stored,
// so it is gone through up to three times. Only the gradient of its first band stays in registers.
class RowUpdate {
 public:
  __device__ RowUpdate(const Batch& batch, const UpdateArrays& arrays, const float* grad_output,
                       const Optimizer& optimizer, int64_t first)
      : optimizer_(optimizer),
        uses_(arrays.uses),
        positions_(arrays.sorted_positions + first),
        grad_output_(grad_output),
        feature_(batch.features[uses_[positions_[0]].feature]),
        row_(batch.bags.rows[positions_[0]]),
        dim_(static_cast<int>(feature_.table.dim)) {
    const uint64_t* keys = arrays.sorted_keys + first;
    while (first + num_uses_ < batch.bags.num_ids && keys[num_uses_] == keys[0]) ++num_uses_;
    if (optimizer.stochastic_rounding)
      key_ = RoundingKey(optimizer, feature_.table_index, batch.bags.ids[positions_[0]]);
    SumGradients(0, first_band_);
  }

  __device__ void Run() {
    const RowArray& table = feature_.table;
    const bool adagrad = optimizer_.kind == OptimizerKind::kRowwiseAdagrad;
    const bool has_scalar = adagrad || optimizer_.kind == OptimizerKind::kPartialRowwiseAdam;
    const Field& scalar = adagrad ? table.momentum1 : table.momentum2;
    float state = 0;
    float squares = 0;
    if (has_scalar) {
      state = LoadElement(scalar, row_, 0);
      ForEachColumn([&](int column, float g) {
        if (optimizer_.l2 != 0)
          g = fmaf(optimizer_.l2, LoadElement(table.weights, row_, column), g);
        squares = fmaf(g, g, squares);
      });
      squares = WarpSum(squares);
    }
    const RowStep step = StepOfRow(optimizer_, squares / static_cast<float>(dim_), state);

    float limit = 1;
    if (optimizer_.max_norm > 0) {
      squares = 0;
      ForEachColumn([&](int column, float g) {
        const float w = Updated(step, column, g, /*store=*/false);
        squares = fmaf(w, w, squares);
      });
      limit = NormLimit(optimizer_, WarpSum(squares));
    }
    ForEachColumn([&](int column, float g) {
      Store(table.weights, column, 0, limit * Updated(step, column, g, /*store=*/true));
    });
    __syncwarp();  // every lane has read the scalar
    if (has_scalar && Lane() == 0) Store(scalar, 0, kMomentum2Noise, state);
  }

 private:
  static constexpr int kPerLane = 4;
  static constexpr int kBand = kPerLane * kWarp;

  __device__ __forceinline__ void SumGradients(int band, float (&sums)[kPerLane]) const {
    RECPERF_UNROLL
    for (float& sum : sums) sum = 0;
    for (int i = 0; i < num_uses_; ++i) {
      const Use use = uses_[positions_[i]];
      RECPERF_UNROLL
      for (int j = 0; j < kPerLane; ++j) {
        const int column = band + j * kWarp + Lane();
        if (column >= dim_) continue;
        sums[j] = fmaf(use.scale,
                       Clip(grad_output_[use.gradient + column], optimizer_.max_gradient), sums[j]);
      }
    }
  }

  // Calls visit(column, gradient) for this lane's columns.
  template <class Visit>
  __device__ __forceinline__ void ForEachColumn(const Visit& visit) const {
    for (int band = 0; band < dim_; band += kBand) {
      float sums[kPerLane];
      RECPERF_UNROLL
      for (int j = 0; j < kPerLane; ++j) sums[j] = first_band_[j];
      if (band > 0) SumGradients(band, sums);
      RECPERF_UNROLL
      for (int j = 0; j < kPerLane; ++j) {
        if (const int column = band + j * kWarp + Lane(); column < dim_) visit(column, sums[j]);
      }
    }
  }

  // The new weight. With `store`, the column's states are written too.
  __device__ __forceinline__ float Updated(RowStep step, int column, float g, bool store) const {
    const RowArray& table = feature_.table;
    if (optimizer_.kind == OptimizerKind::kAdagrad) {
      g = fmaf(optimizer_.l2, LoadElement(table.weights, row_, column), g);
      const float sum = fmaf(g, g, LoadElement(table.momentum1, row_, column));
      if (store) Store(table.momentum1, column, kMomentum1Noise, sum);
      step.rate = AdaptiveRate(optimizer_, sum);
    }
    if (optimizer_.kind == OptimizerKind::kAdam) {
      const float v =
          MovingAverage(LoadElement(table.momentum2, row_, column), g * g, optimizer_.beta2);
      if (store) Store(table.momentum2, column, kMomentum2Noise, v);
      step.rate = AdaptiveRate(optimizer_, v * optimizer_.unbias2);
    }
    if (optimizer_.kind == OptimizerKind::kAdam ||
        optimizer_.kind == OptimizerKind::kPartialRowwiseAdam) {
      g = MovingAverage(LoadElement(table.momentum1, row_, column), g, optimizer_.beta1);
      if (store) Store(table.momentum1, column, kMomentum1Noise, g);
    }
    return fmaf(-step.rate, g, step.keep * LoadElement(table.weights, row_, column));
  }

  __device__ __forceinline__ void Store(const Field& field, int column, uint32_t first_noise,
                                        float value) const {
    std::byte* at = field.At(row_);
    const auto noise = [&] { return ColumnHash(key_, first_noise + column); };
    switch (field.precision) {
      case Precision::kFloat32:
        reinterpret_cast<float*>(at)[column] = value;
        return;
      case Precision::kFloat16:
        if (optimizer_.stochastic_rounding)
          value = RoundAtRandom<Precision::kFloat16>(value, noise());
        reinterpret_cast<__half*>(at)[column] = __float2half_rn(value);
        return;
      case Precision::kBFloat16:
        if (optimizer_.stochastic_rounding)
          value = RoundAtRandom<Precision::kBFloat16>(value, noise());
        reinterpret_cast<__nv_bfloat16*>(at)[column] = __float2bfloat16_rn(value);
        return;
    }
  }

  const Optimizer& optimizer_;
  const Use* const uses_;
  const int32_t* const positions_;
  const float* const grad_output_;
  const Feature& feature_;
  const int64_t row_;
  const int dim_;
  int num_uses_ = 1;
  uint64_t key_ = 0;
  float first_band_[kPerLane];
};

// A warp for each sorted use. Only those of a row's first use do anything. Left to itself, ptxas
// would spill registers in order to fit more than 4 blocks on a multiprocessor.
static __global__ void __launch_bounds__(kEmbeddingThreads, 4)
    FusedUpdate(const __grid_constant__ Batch batch, const __grid_constant__ UpdateArrays arrays,
                const float* grad_output, const __grid_constant__ Optimizer optimizer) {
  const int64_t use = WarpNumber();
  if (use >= batch.bags.num_ids) return;
  const uint64_t key = arrays.sorted_keys[use];
  if (key == PrunedKey(batch) || (use > 0 && arrays.sorted_keys[use - 1] == key)) return;
  RowUpdate(batch, arrays, grad_output, optimizer, use).Run();
}

}  // namespace recperf::kernels::cuda
