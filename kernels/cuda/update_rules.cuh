// Four adjacent columns of a row: how they are loaded, advanced by row_rules.h, and stored.

#pragma once

#include <cstdint>

#include "kernels/cuda/embedding_rows.cuh"
#include "kernels/row_rules.h"

namespace recperf::kernels::cuda {

using Quad = Pack<float, 4>;

// Which states an optimizer has for each column, and whether it has one for the whole row.
RECPERF_HOST_DEVICE constexpr bool HasMomentum1(OptimizerKind kind) {
  return kind != OptimizerKind::kSgd && kind != OptimizerKind::kRowwiseAdagrad;
}
RECPERF_HOST_DEVICE constexpr bool HasMomentum2(OptimizerKind kind) {
  return kind == OptimizerKind::kAdam;
}
RECPERF_HOST_DEVICE constexpr bool HasScalar(OptimizerKind kind) {
  return kind == OptimizerKind::kRowwiseAdagrad || kind == OptimizerKind::kPartialRowwiseAdam;
}
__device__ __forceinline__ const Field& ScalarOf(OptimizerKind kind, const RowArray& table) {
  return kind == OptimizerKind::kRowwiseAdagrad ? table.momentum1 : table.momentum2;
}

struct Columns {
  Quad g;
  Quad w;
  Quad m1;
  Quad m2;

  // These two add to `squares` those of the first `columns`.
  __device__ __forceinline__ float AddGradientSquares(const Optimizer& optimizer, int columns,
                                                      float squares) const {
    RECPERF_UNROLL
    for (int c = 0; c < 4; ++c) {
      const float value =
          optimizer.l2 == 0 ? g.values[c] : fmaf(optimizer.l2, w.values[c], g.values[c]);
      if (c < columns) squares = fmaf(value, value, squares);
    }
    return squares;
  }
  __device__ __forceinline__ float AddWeightSquares(int columns, float squares) const {
    RECPERF_UNROLL
    for (int c = 0; c < 4; ++c) {
      if (c < columns) squares = fmaf(w.values[c], w.values[c], squares);
    }
    return squares;
  }

  __device__ __forceinline__ void Advance(const Optimizer& optimizer, RowStep step) {
    using enum OptimizerKind;
    RECPERF_UNROLL
    for (int c = 0; c < 4; ++c) {
      float direction = g.values[c];
      if (optimizer.kind == kAdagrad) {
        direction = fmaf(optimizer.l2, w.values[c], direction);
        m1.values[c] = fmaf(direction, direction, m1.values[c]);
        step.rate = AdaptiveRate(optimizer, m1.values[c]);
      }
      if (optimizer.kind == kAdam) {
        m2.values[c] = MovingAverage(m2.values[c], direction * direction, optimizer.beta2);
        step.rate = AdaptiveRate(optimizer, m2.values[c] * optimizer.unbias2);
      }
      if (optimizer.kind == kAdam || optimizer.kind == kPartialRowwiseAdam)
        direction = m1.values[c] = MovingAverage(m1.values[c], direction, optimizer.beta1);
      w.values[c] = fmaf(-step.rate, direction, step.keep * w.values[c]);
    }
  }

  __device__ __forceinline__ void Scale(float factor) {
    RECPERF_UNROLL
    for (float& value : w.values) value *= factor;
  }
};

// Four elements as they are stored: 16-bit ones fill only x and y. Without kWhole they need only
// be aligned to 4 bytes.
template <bool kWhole>
__device__ __forceinline__ uint4 LoadQuadBits(const Field& field, int64_t row, int column) {
  const bool narrow = field.precision != Precision::kFloat32;
  const auto* words = reinterpret_cast<const uint32_t*>(field.At(row)) + (column >> narrow);
  if (!kWhole) return {words[0], words[1], words[narrow ? 0 : 2], words[narrow ? 1 : 3]};
  if (!narrow) return *reinterpret_cast<const uint4*>(words);
  const uint2 half = *reinterpret_cast<const uint2*>(words);
  return {half.x, half.y, 0, 0};
}

__device__ __forceinline__ Quad WidenQuad(uint4 bits, Precision precision) {
  if (precision == Precision::kFloat32) return Unpack<float, 4>(bits);
  return {{Widen(bits.x, precision), Widen(bits.x >> 16, precision), Widen(bits.y, precision),
           Widen(bits.y >> 16, precision)}};
}

__device__ __forceinline__ bool IsWholeQuad(const Field& field, int64_t row, int columns) {
  const uintptr_t mask = field.precision == Precision::kFloat32 ? 15 : 7;
  return columns == 4 && (reinterpret_cast<uintptr_t>(field.At(row)) & mask) == 0;
}

__device__ __forceinline__ Quad LoadAnyQuad(const Field& field, int64_t row, int column,
                                            int columns) {
  if (IsWholeQuad(field, row, columns))
    return WidenQuad(LoadQuadBits<true>(field, row, column), field.precision);
  Quad quad{};
  RECPERF_UNROLL
  for (int c = 0; c < 4; ++c) {
    if (c < columns) quad.values[c] = LoadElement(field, row, column + c);
  }
  return quad;
}

// How one part of a row is narrowed to 16 bits.
struct Rounding {
  bool at_random = false;
  uint64_t key = 0;
  uint32_t first_noise = 0;

  __device__ Rounding OfMomentum1() const { return {at_random, key, kMomentum1Noise}; }
  __device__ Rounding OfMomentum2() const { return {at_random, key, kMomentum2Noise}; }

  __device__ __forceinline__ uint32_t Narrow(float value, Precision precision, int column) const {
    if (precision == Precision::kFloat16) {
      if (at_random) value = RoundAtRandom<Precision::kFloat16>(value, Noise(column));
      return __half_as_ushort(__float2half_rn(value));
    }
    if (at_random) value = RoundAtRandom<Precision::kBFloat16>(value, Noise(column));
    return __bfloat16_as_ushort(__float2bfloat16_rn(value));
  }
  __device__ uint32_t Noise(int column) const { return ColumnHash(key, first_noise + column); }
};

__device__ __forceinline__ void StoreElement(const Field& field, int64_t row, int column,
                                             float value, Rounding rounding) {
  if (field.precision == Precision::kFloat32) {
    reinterpret_cast<float*>(field.At(row))[column] = value;
  } else {
    reinterpret_cast<uint16_t*>(field.At(row))[column] =
        static_cast<uint16_t>(rounding.Narrow(value, field.precision, column));
  }
}

template <bool kWhole, class T, int kCount>
__device__ __forceinline__ void StoreWords(std::byte* at, const Pack<T, kCount>& words) {
  if constexpr (kWhole) {
    Store(at, words);
  } else {
    RECPERF_UNROLL
    for (int i = 0; i < kCount; ++i) reinterpret_cast<T*>(at)[i] = words.values[i];
  }
}

template <bool kWhole>
__device__ __forceinline__ void StoreQuad(const Field& field, int64_t row, int column,
                                          const Quad& quad, Rounding rounding) {
  if (field.precision == Precision::kFloat32)
    return StoreWords<kWhole>(field.At(row) + 4 * column, quad);
  const auto pair = [&](int c) {
    return rounding.Narrow(quad.values[c], field.precision, column + c) |
           rounding.Narrow(quad.values[c + 1], field.precision, column + c + 1) << 16;
  };
  StoreWords<kWhole>(field.At(row) + 2 * column, Pack<uint32_t, 2>{{pair(0), pair(2)}});
}

__device__ __forceinline__ void StoreAnyQuad(const Field& field, int64_t row, int column,
                                             int columns, const Quad& quad, Rounding rounding) {
  if (IsWholeQuad(field, row, columns)) return StoreQuad<true>(field, row, column, quad, rounding);
  RECPERF_UNROLL
  for (int c = 0; c < 4; ++c) {
    if (c < columns) StoreElement(field, row, column + c, quad.values[c], rounding);
  }
}

}  // namespace recperf::kernels::cuda
