// Meta kernels of the registered gather ops. Sizes may be symbolic, even unbacked, so nothing here
// branches on one: a rule about sizes becomes an assertion that is checked when they are known.

#include <ATen/ATen.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include "lib/gather/checks.h"

namespace recperf {
namespace {

using namespace internal;

// Meta tensors have no values to bring anywhere, so results stay on meta whatever the target.
at::Tensor EmptyOn(const at::Tensor& like, c10::SymIntArrayRef sizes) {
  return like.new_empty_symint(sizes);
}

// One meta tensor brings a call here, and the results for the others would hold garbage.
void CheckAllMeta(const char* op, at::TensorList inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    TORCH_CHECK(inputs[i].is_meta(), op, ": input ", i, " is on ", inputs[i].device(),
                ", but another argument is on the meta device and has no data");
  }
}

std::vector<at::Tensor> AllToOneMeta(at::TensorList inputs, at::Device /*target*/) {
  CheckAllMeta(kAllToOne, inputs);
  std::vector<at::Tensor> outputs;
  for (const at::Tensor& input : inputs) outputs.push_back(EmptyOn(input, input.sym_sizes()));
  return outputs;
}

// The dispatcher passes SymInt by value.
// NOLINTBEGIN(performance-unnecessary-value-param)
at::Tensor MergeMeta(at::TensorList inputs, c10::SymInt uncat_dim_size, at::Device /*target*/,
                     c10::SymInt symbolic_cat_dim) {
  // NOLINTEND(performance-unnecessary-value-param)
  const int64_t cat_dim = symbolic_cat_dim.guard_int(__FILE__, __LINE__);
  CheckAllMeta(kMerge, inputs);
  CheckMergeRanks(inputs, cat_dim);
  std::array<c10::SymInt, 2> sizes{uncat_dim_size, uncat_dim_size};
  sizes[cat_dim] = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    TORCH_SYM_CHECK(inputs[i].sym_size(1 - cat_dim).sym_eq(uncat_dim_size), kMerge, ": input ", i,
                    " has size ", inputs[i].sym_sizes(), ", but dimension ", 1 - cat_dim,
                    " must be ", uncat_dim_size);
    sizes[cat_dim] += inputs[i].sym_size(cat_dim);
  }
  return EmptyOn(inputs[0], sizes);
}

at::Tensor SumMeta(at::TensorList inputs, at::Device /*target*/) {
  CheckAllMeta(kSum, inputs);
  CheckSumTypes(inputs);
  const c10::SymIntArrayRef sizes = inputs[0].sym_sizes();
  for (size_t i = 1; i < inputs.size(); ++i) {
    c10::SymBool same(inputs[i].dim() == inputs[0].dim());
    for (int64_t d = 0; d < std::min(inputs[i].dim(), inputs[0].dim()); ++d) {
      same = same.sym_and(inputs[i].sym_size(d).sym_eq(sizes[d]));
    }
    TORCH_SYM_CHECK(same, kSum, ": input ", i, " has size ", inputs[i].sym_sizes(),
                    ", but input 0 has size ", sizes);
  }
  return EmptyOn(inputs[0], sizes);
}

at::Tensor PermuteMeta(const at::Tensor& input, const at::Tensor& /*offsets*/,
                       const at::Tensor& /*permutation*/, const at::Tensor& /*inverse_offsets*/,
                       const at::Tensor& /*inverse_permutation*/) {
  CheckAllMeta(kPermute, input);
  TORCH_CHECK(input.dim() >= 2, kPermute, ": the input needs 2 or more dimensions, not ",
              input.dim());
  return EmptyOn(input, input.sym_sizes());
}

}  // namespace

TORCH_LIBRARY_IMPL(recperf, Meta, library) {
  library.impl("all_to_one_device", AllToOneMeta);
  library.impl("merge_pooled_embeddings", MergeMeta);
  library.impl("sum_reduce_to_one", SumMeta);
  library.impl("permute_pooled_embs", PermuteMeta);
}

}  // namespace recperf
