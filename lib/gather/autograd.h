// The gather ops as nodes of the autograd graph. Each calls its registered op below autograd.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

namespace recperf::internal {

std::vector<at::Tensor> AllToOneWithGrad(at::TensorList inputs, at::Device target);
at::Tensor MergeWithGrad(at::TensorList inputs, c10::SymInt uncat_dim_size, at::Device target,
                         c10::SymInt cat_dim);
at::Tensor SumWithGrad(at::TensorList inputs, at::Device target);
at::Tensor PermuteWithGrad(const at::Tensor& input, const at::Tensor& offsets,
                           const at::Tensor& permutation, const at::Tensor& inverse_offsets,
                           const at::Tensor& inverse_permutation);

}  // namespace recperf::internal
