// Brings many tensors to one device: FBGEMM's all_to_one family, for any rank, strides and dtype.
//
//   std::vector<at::Tensor> moved = recperf::AllToOne(tensors, at::Device(at::kCUDA, 0));
//   at::Tensor merged = recperf::MergePooledEmbeddings(pooled, batch_size, at::kCPU);
//
// Inputs are never changed, new outputs are contiguous, and gradients flow. Bad arguments throw
// c10::Error before anything is written. A CUDA target without an index is the current device.
//
// The Out forms write to tensors of the right size and dtype, with any strides, and take the target
// from them. Like ATen's, they refuse tensors that require grad. They also refuse an output whose
// span of memory meets an input's. gather_plan.h has reusable forms. See docs/gather.md.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

namespace recperf {

enum class Aliasing {
  kAllowed,  // an input that is on the target already is returned itself, as in FBGEMM
  kForceCopy,
};

// The copies share allocations (see carve.h).
std::vector<at::Tensor> AllToOne(at::TensorList inputs, at::Device target,
                                 Aliasing aliasing = Aliasing::kAllowed);
// REQUIRES: outputs do not overlap each other. One that is its own input is left alone.
void AllToOneOut(at::TensorList outputs, at::TensorList inputs);

// Concatenates 2-D inputs of one dtype along `cat_dim`, 0 or 1. Their other dimension must be
// `uncat_dim_size`.
at::Tensor MergePooledEmbeddings(at::TensorList inputs, int64_t uncat_dim_size, at::Device target,
                                 int64_t cat_dim = 1);
void MergePooledEmbeddingsOut(const at::Tensor& output, at::TensorList inputs, int64_t cat_dim = 1);

// Adds inputs of one size and dtype in list order. Half and bfloat16 accumulate in float.
at::Tensor SumReduceToOne(at::TensorList inputs, at::Device target);
void SumReduceToOneOut(const at::Tensor& output, at::TensorList inputs);

// Reorders the blocks of dimension 1, which start at `offsets` (with the total width last): block i
// of the output is block `permutation[i]` of the input.
at::Tensor PermutePooledEmbs(const at::Tensor& input, at::IntArrayRef offsets,
                             at::IntArrayRef permutation);
void PermutePooledEmbsOut(const at::Tensor& output, const at::Tensor& input,
                          at::IntArrayRef offsets, at::IntArrayRef permutation);

}  // namespace recperf
