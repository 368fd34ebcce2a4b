// The choices that a TBE's config and its kernels share.

#pragma once

#include <cstdint>

namespace recperf {

enum class Precision { kFloat32, kFloat16, kBFloat16 };

constexpr int64_t BytesOf(Precision precision) { return precision == Precision::kFloat32 ? 4 : 2; }

enum class OptimizerKind { kRowwiseAdagrad, kSgd, kPartialRowwiseAdam, kAdam };

constexpr bool IsAdam(OptimizerKind kind) {
  return kind == OptimizerKind::kAdam || kind == OptimizerKind::kPartialRowwiseAdam;
}

// The CPU's update kernel keeps one row on its stack.
inline constexpr int64_t kMaxDim = 8192;

// In a batch's indices: no row. It pools as zeros and is not updated.
inline constexpr int64_t kPrunedId = -1;

}  // namespace recperf
