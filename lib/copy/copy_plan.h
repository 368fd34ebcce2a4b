// Many tensor copies, run as one kernel call per pair of devices.
//
//   CopyPlan plan(n);
//   for (size_t i = 0; i < n; ++i) plan.Add(dst[i], src[i]);
//   plan.Run();
//
// A plan keeps addresses, not tensors: the tensors must stay alive and unresized until the last
// Run. It works below autograd, so it records no graph and bumps no version counter.
// REQUIRES: no destination overlaps a source or another destination.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "lib/copy/transfer.h"

namespace recperf {

// Whether a tensor's values are just the bytes at its address, on the CPU or a CUDA device. Not so
// for meta tensors, lazy conjugates and negations, or subclasses.
inline bool IsPlainMemory(const at::Tensor& tensor) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kPlain(
      {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA,
       DispatchKey::ADInplaceOrView, DispatchKey::AutocastCPU, DispatchKey::AutocastCUDA});
  return tensor.defined() && (tensor.key_set().raw_repr() & ~kPlain.raw_repr()) == 0;
}

// Inside most transforms of torch.func, not even a new tensor is plain memory. Throws there.
void RefuseTransforms(const char* what);

class CopyPlan {
 public:
  explicit CopyPlan(size_t expected_copies = 0) : expected_copies_(expected_copies) {}

  // Copies `src` to `dst`, which must have the same sizes. What is no plain move of bytes, such as
  // a change of dtype, is left to ATen's copy_.
  void Add(const at::Tensor& dst, const at::Tensor& src);

  // Copies a box of `sizes`. On each side it has that tensor's strides, and starts the given number
  // of elements after the tensor's first one. REQUIRES: the box lies inside both tensors.
  void AddBox(const at::Tensor& dst, int64_t dst_offset, const at::Tensor& src, int64_t src_offset,
              at::IntArrayRef sizes);

  // Copies `sources` into consecutive slices of dimension `dim` of `dst`. REQUIRES: they fill it.
  void AddJoined(const at::Tensor& dst, at::TensorList sources, int64_t dim);

  // For a plan that will run many times, from one thread at a time: its GPU work is then cut up and
  // uploaded only once. REQUIRES: nothing more is added.
  void KeepTables();

  // May be called again. CUDA work is queued on the current streams; see docs/gather.md.
  void Run() const;

 private:
  CopyPlanner& PlannerFor(const at::Tensor& dst, const at::Tensor& src);
  CopyPlanner& PlannerFor(LegEnds ends);

  size_t expected_copies_;
  CopyPlanner on_host_;
  std::vector<Leg> gpu_legs_;
  std::vector<std::pair<at::Tensor, at::Tensor>> for_aten_;  // (dst, src)
};

}  // namespace recperf
