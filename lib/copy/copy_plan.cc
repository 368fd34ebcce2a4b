#include "lib/copy/copy_plan.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <cassert>
#include <tuple>

#include "lib/launch/launch.h"

namespace recperf {
namespace {

inline bool MovesBytes(const at::Tensor& dst, const at::Tensor& src) {
  return IsPlainMemory(dst) && IsPlainMemory(src) && dst.dtype() == src.dtype();
}

// A large block of memory that is already pinned needs no staging: the copy engine takes it.
bool IsLargePinnedTransfer(const at::Tensor& dst, const at::Tensor& src) {
  constexpr size_t kLargeBytes = 1 << 20;
  return dst.is_cpu() != src.is_cpu() && src.nbytes() >= kLargeBytes &&
         (dst.is_cpu() ? dst : src).is_pinned();
}

// Whether the box ends no later in memory than the tensor does.
[[maybe_unused]] bool HoldsBox(const at::Tensor& tensor, int64_t offset, at::IntArrayRef sizes) {
  int64_t spare = -offset;
  for (int64_t d = 0; d < tensor.dim(); ++d)
    spare += (tensor.size(d) - sizes[d]) * tensor.stride(d);
  return offset >= 0 && spare >= 0;
}

}  // namespace

void RefuseTransforms(const char* what) {
  constexpr c10::DispatchKeySet kTransforms(
      {c10::DispatchKey::FuncTorchDynamicLayerFrontMode, c10::DispatchKey::Functionalize});
  TORCH_CHECK_NOT_IMPLEMENTED(
      !c10::impl::tls_local_dispatch_key_set().included_.has_any(kTransforms) ||
          IsPlainMemory(at::empty({0})),
      what,
      " cannot be used inside this transform of torch.func. Call it outside, and pass its result "
      "in");
}

inline CopyPlanner& CopyPlan::PlannerFor(const at::Tensor& dst, const at::Tensor& src) {
  if (!dst.is_cpu() || !src.is_cpu())
    return PlannerFor({PlaceOf(src.device()), PlaceOf(dst.device())});
  if (on_host_.bytes() == 0) on_host_.Reserve(expected_copies_);
  return on_host_;
}

CopyPlanner& CopyPlan::PlannerFor(LegEnds ends) {
  // With several legs to or from the host, the CPU packs or unpacks one while the link moves
  // another.
  constexpr int64_t kStagedLegBytes = 16 << 20;
  const bool staged = ends.src == kHost || ends.dst == kHost;
  for (Leg& leg : gpu_legs_) {
    if (leg.ends == ends && (!staged || leg.planner.bytes() < kStagedLegBytes)) return leg.planner;
  }
  return gpu_legs_.emplace_back(ends).planner;
}

void CopyPlan::Add(const at::Tensor& dst, const at::Tensor& src) {
  TORCH_CHECK(dst.sizes() == src.sizes(), "cannot copy a tensor of size ", src.sizes(),
              " to one of size ", dst.sizes());
  if (!MovesBytes(dst, src) || !dst.is_contiguous() || !src.is_contiguous()) {
    AddBox(dst, 0, src, 0, src.sizes());
  } else if (IsLargePinnedTransfer(dst, src)) {
    for_aten_.emplace_back(dst, src);
  } else if (const int64_t bytes = src.numel() * src.element_size(); bytes > 0) {
    PlannerFor(dst, src).AddContiguous(src.const_data_ptr(), dst.mutable_data_ptr(), bytes);
  }
}

void CopyPlan::AddBox(const at::Tensor& dst, int64_t dst_offset, const at::Tensor& src,
                      int64_t src_offset, at::IntArrayRef sizes) {
  TORCH_CHECK(dst.dim() == std::ssize(sizes) && src.dim() == std::ssize(sizes), "a box of size ",
              sizes, " does not fit tensors of size ", src.sizes(), " and ", dst.sizes());
  if (std::ranges::find(sizes, 0) != sizes.end()) return;
  assert(HoldsBox(dst, dst_offset, sizes) && HoldsBox(src, src_offset, sizes));
  if (!MovesBytes(dst, src)) {
    const at::NoGradGuard no_grad;
    const auto box = [sizes](const at::Tensor& whole, int64_t offset) {
      if (whole.sizes() == sizes) return whole;
      return whole.as_strided(sizes, whole.strides(), whole.storage_offset() + offset);
    };
    for_aten_.emplace_back(box(dst, dst_offset), box(src, src_offset));
    return;
  }
  const int64_t element = src.element_size();
  const auto span = [](at::IntArrayRef list) { return std::span(list.data(), list.size()); };
  PlannerFor(dst, src).Add(
      {static_cast<const std::byte*>(src.const_data_ptr()) + src_offset * element,
       static_cast<std::byte*>(dst.mutable_data_ptr()) + dst_offset * element, span(sizes),
       span(src.strides()), span(dst.strides()), element});
}

void CopyPlan::AddJoined(const at::Tensor& dst, at::TensorList sources, int64_t dim) {
  if (dst.numel() == 0) return;
  const at::IntArrayRef dst_strides = dst.strides();
  const int64_t element = dst.element_size();
  // For many small matrices, asking `dst` the same questions each time would cost as much as the
  // copy. A source of its kind is plain memory of its dtype on its device.
  const bool by_rows = IsPlainMemory(dst) && dst.dim() == 2 && dst_strides[1] == 1;
  const auto kind_of = [](const at::Tensor& tensor) {
    return std::tuple(tensor.key_set(), tensor.dtype(), tensor.device());
  };
  const auto dst_kind = kind_of(dst);
  std::byte* const base = by_rows ? static_cast<std::byte*>(dst.mutable_data_ptr()) : nullptr;
  CopyPlanner* planner = nullptr;
  int64_t offset = 0;
  for (const at::Tensor& src : sources) {
    const at::IntArrayRef sizes = src.sizes();
    if (!by_rows || kind_of(src) != dst_kind || !src.is_contiguous()) {
      AddBox(dst, offset, src, 0, sizes);
      planner = nullptr;  // a new leg may have moved it
    } else if (src.numel() > 0) {
      if (planner == nullptr) planner = &PlannerFor(dst, src);
      const int64_t run_bytes = sizes[1] * element;
      planner->AddRows(src.const_data_ptr(), base + offset * element, run_bytes,
                       {sizes[0], run_bytes, dst_strides[0] * element});
    }
    offset += sizes[dim] * dst_strides[dim];
  }
  assert(offset == dst.size(dim) * dst_strides[dim]);
}

void CopyPlan::KeepTables() {
  for (Leg& leg : gpu_legs_) leg.kept = internal::MakeKeptTiles();
}

void CopyPlan::Run() const {
  if (!gpu_legs_.empty()) RunLegs(gpu_legs_, HasPeerAccess);
  internal::LaunchCopy(at::kCPU, on_host_.list());
  if (for_aten_.empty()) return;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (const auto& [dst, src] : for_aten_) dst.copy_(src, /*non_blocking=*/!dst.is_cpu());
}

}  // namespace recperf
