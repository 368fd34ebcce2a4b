#include "lib/wrappers/internal/shard_copies.h"

#include <ATen/ATen.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <bit>

#include "lib/copy/carve.h"
#include "lib/copy/copy_plan.h"
#include "lib/core/nvtx.h"

namespace recperf::internal {
namespace {

bool NeedsAutograd(const std::vector<at::Tensor>& shards) {
  return std::ranges::any_of(shards, [](const at::Tensor& shard) {
    return shard.unsafeGetTensorImpl()->autograd_meta() != nullptr &&
           ((shard.requires_grad() && at::GradMode::is_enabled()) || shard._fw_grad(0).defined());
  });
}

// Empty if the shards cannot be carved.
std::vector<at::Tensor> Allocate(const std::vector<at::Tensor>& like, const LikeOptions& options,
                                 decltype(&CarveLike) carve = CarveLike) {
  const at::MemoryFormat format = options.memory_format.value_or(at::MemoryFormat::Preserve);
  if (like.empty() || options.layout.value_or(at::kStrided) != at::kStrided ||
      options.pin_memory.value_or(false) ||
      (format != at::MemoryFormat::Preserve && format != at::MemoryFormat::Contiguous) ||
      (options.dtype && c10::isQIntType(*options.dtype))) {
    return {};
  }
  return carve(like, options.device.value_or(like[0].device()), options.dtype);
}

const void* StorageOf(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
}

// The torch:: factories, and so Python's, call us below ADInplaceOrView. If the result shares its
// version counter, they copy it shard by shard. SyncAutograd puts back what is taken here.
at::Tensor WrapForFactory(const ShardsImpl& like, std::vector<at::Tensor> shards) {
  if (shards.empty()) return {};
  at::Tensor result = like.WrapLike(std::move(shards), {});
  if (c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::ADInplaceOrView) &&
      !result.is_inference()) {
    result.unsafeGetTensorImpl()->set_version_counter(c10::VariableVersion(0));
    result.unsafeGetTensorImpl()->set_autograd_meta(nullptr);
  }
  return result;
}

}  // namespace

at::Tensor EmptyLikeShards(const ShardsImpl& self, const LikeOptions& options) {
  RECPERF_RANGE("wrappers/shards/empty_like");
  return WrapForFactory(self, Allocate(self.Shards(), options));
}

at::Tensor ZerosLikeShards(const ShardsImpl& self, const LikeOptions& options) {
  RECPERF_RANGE("wrappers/shards/zeros_like");
  return WrapForFactory(self, Allocate(self.Shards(), options, CarveZerosLike));
}

at::Tensor CopyOfShards(const ShardsImpl& self, const LikeOptions& options) {
  RECPERF_RANGE("wrappers/shards/clone");
  const std::vector<at::Tensor>& from = self.Shards();
  if (NeedsAutograd(from)) return {};
  std::vector<at::Tensor> to = Allocate(from, options);
  if (to.empty()) return {};
  CopyPlan plan(to.size());
  for (size_t i = 0; i < to.size(); ++i) plan.Add(to[i], from[i]);
  plan.Run();
  return self.WrapLike(std::move(to), {});
}

bool CopyShards(const ShardsImpl& dst, const ShardsImpl& src) {
  RECPERF_RANGE("wrappers/shards/copy_");
  const ShardLayout& layout = *dst.shard_layout();
  if (dst.is_global() != src.is_global() || !SameInts(dst.sizes(), src.sizes()) ||
      !layout.SameBoxes(*src.shard_layout())) {
    return false;
  }
  const std::vector<at::Tensor>& to = dst.Shards();
  const std::vector<at::Tensor>& from = src.Shards();
  if (to.empty() || NeedsAutograd(to) || NeedsAutograd(from) || ShareStorage(to, from)) {
    return false;
  }
  CopyPlan plan(to.size());
  for (size_t i = 0; i < to.size(); ++i) {
    if (!to[i].is_contiguous() && at::has_internal_overlap(to[i]) == at::MemOverlap::Yes) {
      return false;
    }
    plan.Add(to[i], from[layout.PositionIn(*src.shard_layout(), i)]);
  }
  // First, because it throws on an inference tensor outside inference mode.
  for (const at::Tensor& shard : to) shard.unsafeGetTensorImpl()->bump_version();
  plan.Run();
  return true;
}

bool AreWorthJoining(const std::vector<at::Tensor>& shards) {
  constexpr size_t kFewestShards = 4;
  constexpr size_t kMostShardBytes = 8 << 10;
  // ATen works on two vectors at a time, and on what is left with code that may round otherwise.
  constexpr size_t kTwoVectorsBytes = 128;
  const auto suits = [](const at::Tensor& shard) {
    return IsPlainMemory(shard) && shard.is_cpu() && shard.is_contiguous() && shard.numel() > 0 &&
           shard.nbytes() <= kMostShardBytes && shard.nbytes() % kTwoVectorsBytes == 0;
  };
  return shards.size() >= kFewestShards && std::ranges::all_of(shards, suits) &&
         !NeedsAutograd(shards);
}

size_t ShardsAtOnce(at::TensorList shards) {
  // ATen would cut more among its threads, at any element.
  constexpr int64_t kMostElements = 16384;
  size_t count = 0;
  for (int64_t elements = 0; count < shards.size(); ++count) {
    elements += shards[count].numel();
    if (elements > kMostElements) break;
  }
  return count;
}

at::Tensor Join(at::TensorList shards) {
  int64_t elements = 0;
  for (const at::Tensor& shard : shards) elements += shard.numel();
  at::Tensor joined = EmptyOutput({elements}, shards[0].scalar_type(), at::kCPU);
  auto* next = static_cast<std::byte*>(joined.mutable_data_ptr());
  for (const at::Tensor& shard : shards)
    next = std::copy_n(static_cast<const std::byte*>(shard.const_data_ptr()), shard.nbytes(), next);
  return joined;
}

std::vector<at::Tensor> Split(const at::Tensor& joined, at::TensorList like) {
  std::vector<at::Tensor> shards = CarveLike(like, at::kCPU, joined.scalar_type());
  const auto* next = static_cast<const std::byte*>(joined.const_data_ptr());
  for (const at::Tensor& shard : shards) {
    std::copy_n(next, shard.nbytes(), static_cast<std::byte*>(shard.mutable_data_ptr()));
    next += shard.nbytes();
  }
  return shards;
}

bool ShareStorage(const std::vector<at::Tensor>& a, const std::vector<at::Tensor>& b) {
  // An open-addressed set: std::unordered_set would cost more than copying small shards.
  const size_t slots = std::bit_ceil(4 * a.size() + 2);
  const int shift = 64 - std::countr_zero(slots);
  std::vector<const void*> set(slots);
  const auto find = [&](const void* storage) -> const void*& {
    size_t slot = (reinterpret_cast<uintptr_t>(storage) * 0x9e3779b97f4a7c15U) >> shift;
    while (set[slot] != nullptr && set[slot] != storage) slot = (slot + 1) & (slots - 1);
    return set[slot];
  };
  for (const at::Tensor& tensor : a) find(StorageOf(tensor)) = StorageOf(tensor);
  return std::ranges::any_of(b, [&](const at::Tensor& t) { return find(StorageOf(t)) != nullptr; });
}

}  // namespace recperf::internal
