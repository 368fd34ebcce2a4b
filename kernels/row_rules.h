// The formulas for a row's values, shared by every device.

#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/host_device.h"
#include "kernels/tbe_args.h"

namespace recperf::kernels {

// Rows that were never written are in no store: they are these functions of (seed, table, id).
// Changing them would change what users have stored.

// SplitMix64's output function.
RECPERF_HOST_DEVICE inline uint64_t Mix64(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

RECPERF_HOST_DEVICE inline uint64_t RowSeed(uint64_t seed, int64_t table, int64_t id) {
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  return Mix64(Mix64(Mix64(seed + kGolden) + table) + kGolden * static_cast<uint64_t>(id));
}

inline constexpr uint32_t kColumnStep = 0x9E3779B9;
inline constexpr uint32_t kFirstColumnFactor = 0x85EBCA6B;
inline constexpr uint32_t kSecondColumnFactor = 0xC2B2AE35;

// Only 32-bit operations, so that it vectorises.
RECPERF_HOST_DEVICE inline uint32_t ColumnHash(uint64_t key, uint32_t column) {
  uint32_t x = static_cast<uint32_t>(key) + column * kColumnStep;
  x = ((x ^ (x >> 16)) * kFirstColumnFactor) ^ static_cast<uint32_t>(key >> 32);
  x = (x ^ (x >> 13)) * kSecondColumnFactor;
  return x ^ (x >> 16);
}

// Uniform on [lower, lower + width).
RECPERF_HOST_DEVICE inline float FirstWeight(uint64_t row_seed, uint32_t column, float lower,
                                             float width) {
  const auto top = static_cast<int32_t>(ColumnHash(row_seed, column) >> 8);
  return lower + static_cast<float>(top) * 0x1p-24F * width;
}

// Stochastic rounding.

RECPERF_HOST_DEVICE inline uint32_t BitsOf(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

RECPERF_HOST_DEVICE inline float FloatOf(uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// An element's noise is ColumnHash(RoundingKey(...), column), with the states' columns numbered on
// from these.
inline constexpr uint32_t kMomentum1Noise = kMaxDim;
inline constexpr uint32_t kMomentum2Noise = 2 * kMaxDim;

RECPERF_HOST_DEVICE inline uint64_t RoundingKey(const Optimizer& optimizer, int64_t table,
                                                int64_t id) {
  return Mix64(RowSeed(optimizer.seed, table, id) ^ Mix64(optimizer.step + 1));
}

// One of the two neighbours of `value` in a 16-bit precision, so that the mean is `value`. It has
// no branches, so that it vectorises.
template <Precision kTo>
RECPERF_HOST_DEVICE inline float RoundAtRandom(float value, uint32_t noise) {
  static_assert(kTo == Precision::kFloat16 || kTo == Precision::kBFloat16);
  constexpr uint32_t kSign = 0x80000000;
  constexpr int32_t kInfinity = 0x7F800000;
  constexpr uint32_t kDropped = kTo == Precision::kFloat16 ? 0x1FFF : 0xFFFF;
  const uint32_t size = BitsOf(value) & ~kSign;
  const auto below = [size](int32_t limit) {
    return static_cast<uint32_t>((static_cast<int32_t>(size) - limit) >> 31);
  };
  noise &= kDropped & below(kInfinity);
  if constexpr (kTo == Precision::kBFloat16) {
    return FloatOf((BitsOf(value) + noise) & ~kDropped);
  } else {
    // Subnormal halves are spaced as those just above them, so they are rounded up there.
    constexpr int32_t kLeastNormal = 0x38800000;
    const float lift = FloatOf(kLeastNormal & below(kLeastNormal));
    const float rounded = FloatOf((BitsOf(FloatOf(size) + lift) + noise) & ~kDropped) - lift;
    return FloatOf(BitsOf(rounded) | (BitsOf(value) & kSign));
  }
}

// Optimizers. Each does w = keep * w - rate * direction, where the direction is the gradient, or
// Adam's m.

struct RowStep {
  float keep;
  float rate;
};

// NaN stays NaN.
RECPERF_HOST_DEVICE inline float Clip(float gradient, float limit) {
  return gradient > limit ? limit : gradient < -limit ? -limit : gradient;
}

RECPERF_HOST_DEVICE inline float MovingAverage(float average, float value, float beta) {
  return beta * average + (1 - beta) * value;
}

RECPERF_HOST_DEVICE inline float AdaptiveRate(const Optimizer& optimizer, float square) {
  const float divisor = std::sqrt(square) + optimizer.eps;
  // With eps = 0, a zero gradient must leave the row alone rather than make it NaN.
  return divisor == 0 ? 0 : optimizer.learning_rate / divisor;
}

// For all but Adam and Adagrad, whose rates differ by column. `mean_square` is that of gradient +
// l2 * w, and `state` the row's one scalar, which this updates.
RECPERF_HOST_DEVICE inline RowStep StepOfRow(const Optimizer& optimizer, float mean_square,
                                             float& state) {
  if (optimizer.kind == OptimizerKind::kRowwiseAdagrad) {
    state += mean_square;
    const float rate = AdaptiveRate(optimizer, state);
    return {optimizer.keep - rate * optimizer.l2, rate};
  }
  if (optimizer.kind == OptimizerKind::kPartialRowwiseAdam) {
    state = MovingAverage(state, mean_square, optimizer.beta2);
    return {optimizer.keep, AdaptiveRate(optimizer, state * optimizer.unbias2)};
  }
  return {optimizer.keep, optimizer.learning_rate};
}

// What the updated weights are multiplied by.
RECPERF_HOST_DEVICE inline float NormLimit(const Optimizer& optimizer, float sum_of_squares) {
  const float norm = std::sqrt(sum_of_squares);
  return norm > optimizer.max_norm ? optimizer.max_norm / norm : 1;
}

// How much of its bag's gradient one use of a row gets.
RECPERF_HOST_DEVICE inline float ScaleOfUse(const Bags& bags, bool mean, int64_t bag,
                                            int64_t position) {
  const float weight = bags.sample_weights == nullptr ? 1 : bags.sample_weights[position];
  return mean ? weight / static_cast<float>(bags.offsets[bag + 1] - bags.offsets[bag]) : weight;
}

}  // namespace recperf::kernels
