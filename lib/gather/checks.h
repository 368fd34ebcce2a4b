// Argument checks that the forms of the gather ops share. `op` is the name used in messages.

#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>

namespace recperf::internal {

inline constexpr char kAllToOne[] = "all_to_one";
inline constexpr char kMerge[] = "merge_pooled_embeddings";
inline constexpr char kSum[] = "sum_reduce_to_one";
inline constexpr char kPermute[] = "permute_pooled_embs";

// Refuses undefined, sparse, nested and quantized tensors. Returns whether autograd follows any.
bool CheckDense(const char* op, at::TensorList tensors);

// Checks all but the sizes, which may be symbolic.
void CheckMergeRanks(at::TensorList inputs, int64_t cat_dim);
// Returns the output's size.
std::array<int64_t, 2> CheckMerge(at::TensorList inputs, int64_t uncat_dim_size, int64_t cat_dim);

void CheckSumTypes(at::TensorList inputs);
void CheckSum(at::TensorList inputs);

void CheckPermute(const at::Tensor& input, at::IntArrayRef offsets, at::IntArrayRef permutation);

void CheckOutput(const char* op, const at::Tensor& output, at::IntArrayRef sizes,
                 at::ScalarType dtype);

// The rules of the Out forms: dense tensors, no autograd, and no output over an input.
void CheckWritable(const char* op, at::TensorList outputs, at::TensorList inputs);

// Gives a CUDA device without an index the current one.
at::Device ResolveTarget(at::Device target);

}  // namespace recperf::internal
