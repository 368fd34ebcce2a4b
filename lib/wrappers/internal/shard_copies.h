// The shard ops that allocate once and copy with one plan. Each declines, by returning an undefined
// tensor or false, what only the per-shard path can do: autograd, pinned memory, other layouts.

#pragma once

#include <optional>

#include "lib/wrappers/internal/shards_impl.h"

namespace recperf::internal {

// The arguments that the *_like ops and _to_copy share.
struct LikeOptions {
  std::optional<at::ScalarType> dtype;
  std::optional<at::Layout> layout;
  std::optional<at::Device> device;
  std::optional<bool> pin_memory;
  std::optional<at::MemoryFormat> memory_format;
};

at::Tensor EmptyLikeShards(const ShardsImpl& self, const LikeOptions& options);
at::Tensor ZerosLikeShards(const ShardsImpl& self, const LikeOptions& options);
// clone and _to_copy.
at::Tensor CopyOfShards(const ShardsImpl& self, const LikeOptions& options);

// Also declines what must fail, so that errors have one source.
bool CopyShards(const ShardsImpl& dst, const ShardsImpl& src);

// A pointwise op costs far more to call than to apply to a small shard, so it runs once on all of
// them, joined end to end. This says whether that gives the same bits, and sooner.
bool AreWorthJoining(const std::vector<at::Tensor>& shards);
// How many of the first shards to join. At least one.
size_t ShardsAtOnce(at::TensorList shards);
at::Tensor Join(at::TensorList shards);
// The inverse, into new tensors with the sizes of `like`.
std::vector<at::Tensor> Split(const at::Tensor& joined, at::TensorList like);

// Whether a tensor of `a` has the storage of a tensor of `b`.
bool ShareStorage(const std::vector<at::Tensor>& a, const std::vector<at::Tensor>& b);

}  // namespace recperf::internal
