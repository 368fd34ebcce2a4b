// The choices that a TBE's config and its kernels share.

#pragma once

#include <cstdint>

namespace recperf {

enum class Precision { kFloat32, kFloat16, kBFloat16 };

constexpr int64_t BytesOf(Precision precision) {
  switch (precision) {
    case Precision::kFloat32:
      return 4;
    case Precision::kFloat16:
    case Precision::kBFloat16:
      return 2;
  }
  __builtin_unreachable();
}

enum class OptimizerKind { kRowwiseAdagrad, kSgd, kPartialRowwiseAdam, kAdam, kAdagrad };

constexpr bool IsAdam(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::kRowwiseAdagrad:
    case OptimizerKind::kSgd:
    case OptimizerKind::kAdagrad:
      return false;
    case OptimizerKind::kPartialRowwiseAdam:
    case OptimizerKind::kAdam:
      return true;
  }
  __builtin_unreachable();
}

// A quantised row is its scale and its bias as float16, then a code for each weight. The weight is
// code * scale + bias. Of two 4-bit codes, the first is in the byte's low bits.
enum class QuantizedPrecision { kInt8, kInt4 };

inline constexpr int64_t kScaleAndBiasBytes = 4;

constexpr int64_t QuantizedRowBytes(QuantizedPrecision precision, int64_t dim) {
  switch (precision) {
    case QuantizedPrecision::kInt8:
      return kScaleAndBiasBytes + dim;
    case QuantizedPrecision::kInt4:
      return kScaleAndBiasBytes + dim / 2;
  }
  __builtin_unreachable();
}

// The CPU's update kernel keeps one row on its stack.
inline constexpr int64_t kMaxDim = 8192;

// In a batch's indices: no row. It pools as zeros and is not updated.
inline constexpr int64_t kPrunedId = -1;

}  // namespace recperf
