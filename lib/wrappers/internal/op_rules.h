// The table that says what each operator does to the positions of a tensor's elements.

#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>

namespace recperf::internal {

enum class OpKind : uint8_t {
  kOther,      // Nothing is known: a KeyedTensor gives a plain result, shards refuse.
  kRefused,    // Changes a tensor's shape or storage in place.
  kPointwise,  // Pairs its operands by position, with broadcasting.
  kForeach,    // Pointwise over lists, entry by entry.
  kPaired,     // Pairs its operands by position, then mixes positions (losses, allclose).
  kLike,       // The result has the positions of `self`: clone, detach, *_like.
  kConvert,    // Like kLike, but a composite of _to_copy: to, type_as.
  kReshape,    // Keeps positions only if it keeps the shape.
  kAlongDims,  // Works along the dimensions in its `dim` argument and keeps the rank.
  kReduce,     // Works along those dimensions and drops them, unless `keepdim`.
  kSqueeze,
  kUnsqueeze,
  kTranspose,  // Swaps two dimensions.
  kReverse,    // Reverses the order of the dimensions: t, numpy_T.
  kPermute,
  kCat,
  kEqual,
  kMetadata,  // A composite that reads only sizes, dtype and the like.
  kIsPinned,
  kNewEmpty,
  kCanSetData,  // Asks whether set_data may put one tensor's TensorImpl fields into another.
};

struct OpRule {
  static constexpr int8_t kNone = -1;

  bool Writes(size_t arg) const { return ((written >> arg) & 1) != 0; }
  bool IsOut(size_t arg) const { return ((outs >> arg) & 1) != 0; }

  OpKind kind = OpKind::kOther;
  uint8_t num_args = 0;
  uint8_t num_returns = 0;
  // A pointwise op from its first argument and scalars to one new tensor.
  bool fresh_unary = false;
  // A pointwise op to one new tensor, whose elements do not depend on their places or on chance.
  bool joinable = false;
  // Positions of the arguments `dim` (or `dims`) and `keepdim`.
  int8_t dim_arg = kNone;
  int8_t keepdim_arg = kNone;
  // Bit i: the op writes argument i; and that argument is an out= one.
  uint64_t written = 0;
  uint64_t outs = 0;
};

// Thread-safe. After an ATen op's first use this is one lock-free table probe.
OpRule RuleFor(const c10::OperatorHandle& op);

// "aten::add.Tensor".
inline std::string NameOf(const c10::OperatorHandle& op) {
  return c10::toString(op.operator_name());
}

}  // namespace recperf::internal
