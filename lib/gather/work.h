// The planned work of each gather op. REQUIRES: the arguments have passed checks.h.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "kernels/sum_args.h"
#include "lib/copy/copy_plan.h"

namespace recperf::internal {

CopyPlan PlanAllToOne(at::TensorList outputs, at::TensorList inputs);
CopyPlan PlanMerge(const at::Tensor& output, at::TensorList inputs, int64_t cat_dim);
CopyPlan PlanPermute(const at::Tensor& output, const at::Tensor& input, at::IntArrayRef offsets,
                     at::IntArrayRef permutation);

// The sum kernel takes contiguous memory on one device; other tensors go through buffers. Like a
// CopyPlan, this does not keep its arguments alive.
class SumPlan {
 public:
  SumPlan(const at::Tensor& output, at::TensorList inputs);
  void KeepTables();
  void Run() const;

 private:
  CopyPlan stage_inputs_;
  CopyPlan store_output_;
  std::vector<at::Tensor> buffers_;
  std::vector<const void*> addresses_;
  void* out_ = nullptr;
  kernels::SumType type_;
  at::Device device_;
  int64_t size_;
};

}  // namespace recperf::internal
