// The forms of the gather ops that allocate their outputs, and their registration as recperf:: ops.

#include "lib/gather/gather.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>

#include "lib/copy/carve.h"
#include "lib/core/nvtx.h"
#include "lib/gather/autograd.h"
#include "lib/gather/checks.h"
#include "lib/gather/work.h"

namespace recperf {
namespace {

using namespace internal;

struct InverseLists {
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> permutation;
};

InverseLists Invert(at::IntArrayRef offsets, at::IntArrayRef permutation) {
  InverseLists inverse;
  inverse.permutation.resize(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) {
    const int64_t block = permutation[i];
    inverse.offsets.push_back(inverse.offsets.back() + offsets[block + 1] - offsets[block]);
    inverse.permutation[block] = i;
  }
  return inverse;
}

// Keeps the inputs that are on `target`, and has `move` bring the others there in one call.
template <class Move>
std::vector<at::Tensor> MoveAbsent(std::vector<at::Tensor> inputs, at::Device target,
                                   const Move& move) {
  const auto stays = [target](const at::Tensor& input) { return input.device() == target; };
  std::vector<at::Tensor> moving;
  std::ranges::remove_copy_if(inputs, std::back_inserter(moving), stays);
  if (moving.empty()) {
    // A profile shows the call all the same.
    RECPERF_RANGE("gather/all_to_one");
    return inputs;
  }
  std::vector<at::Tensor> moved = move(moving);
  auto next = moved.begin();
  for (at::Tensor& input : inputs) {
    if (!stays(input)) input = std::move(*next++);
  }
  return inputs;
}

// A composite of all_to_one_device, so that autograd and tracing need no rule for its aliases.
std::vector<at::Tensor> AliasingAllToOne(std::vector<at::Tensor> inputs, at::Device target) {
  static const auto kCopy = c10::Dispatcher::singleton()
                                .findSchemaOrThrow("recperf::all_to_one_device", "")
                                .typed<decltype(AllToOneWithGrad)>();
  target = ResolveTarget(target);
  return MoveAbsent(std::move(inputs), target,
                    [target](at::TensorList moving) { return kCopy.call(moving, target); });
}

// What follows are the kernels of the registered ops. The autograd layer has been through, so they
// ignore requires_grad, and each output has a storage of its own.

std::vector<at::Tensor> AllToOneKernel(at::TensorList inputs, at::Device target) {
  RECPERF_RANGE("gather/all_to_one");
  CheckDense(kAllToOne, inputs);
  std::vector<at::Tensor> outputs = SeparateLike(inputs, target);
  PlanAllToOne(outputs, inputs).Run();
  return outputs;
}

at::Tensor MergeDense(at::TensorList inputs, int64_t uncat_dim_size, at::Device target,
                      int64_t cat_dim) {
  RECPERF_RANGE("gather/merge");
  const auto sizes = CheckMerge(inputs, uncat_dim_size, cat_dim);
  at::Tensor output = EmptyOutput(sizes, inputs[0].scalar_type(), target);
  PlanMerge(output, inputs, cat_dim).Run();
  return output;
}

at::Tensor MergeKernel(at::TensorList inputs, int64_t uncat_dim_size, at::Device target,
                       int64_t cat_dim) {
  CheckDense(kMerge, inputs);
  return MergeDense(inputs, uncat_dim_size, target, cat_dim);
}

at::Tensor SumKernel(at::TensorList inputs, at::Device target) {
  RECPERF_RANGE("gather/sum");
  CheckDense(kSum, inputs);
  CheckSum(inputs);
  at::Tensor output = EmptyOutput(inputs[0].sizes(), inputs[0].scalar_type(), target);
  SumPlan(output, inputs).Run();
  return output;
}

at::Tensor PermuteChecked(const at::Tensor& input, at::IntArrayRef offsets,
                          at::IntArrayRef permutation) {
  RECPERF_RANGE("gather/permute");
  at::Tensor output = EmptyOutput(input.sizes(), input.scalar_type(), input.device());
  PlanPermute(output, input, offsets, permutation).Run();
  return output;
}

// Planning happens on the host, so a list on a GPU has to be fetched.
std::vector<int64_t> ReadList(const char* name, const at::Tensor& list) {
  TORCH_CHECK(list.dim() == 1 && list.scalar_type() == at::kLong, kPermute, ": ", name,
              " must be a 1-D int64 tensor");
  const at::Tensor on_host = list.cpu().contiguous();
  const auto* values = on_host.const_data_ptr<int64_t>();
  return {values, values + on_host.numel()};
}

at::Tensor PermuteKernel(const at::Tensor& input, const at::Tensor& offset_list,
                         const at::Tensor& permute_list, const at::Tensor& inverse_offset_list,
                         const at::Tensor& inverse_permute_list) {
  CheckDense(kPermute, input);
  const std::vector<int64_t> offsets = ReadList("offset_dim_list", offset_list);
  const std::vector<int64_t> permutation = ReadList("permute_list", permute_list);
  CheckPermute(input, offsets, permutation);
  const InverseLists inverse = Invert(offsets, permutation);
  TORCH_CHECK(ReadList("inv_offset_dim_list", inverse_offset_list) == inverse.offsets &&
                  ReadList("inv_permute_list", inverse_permute_list) == inverse.permutation,
              kPermute, ": inv_offset_dim_list and inv_permute_list must be ",
              at::IntArrayRef(inverse.offsets), " and ", at::IntArrayRef(inverse.permutation));
  return PermuteChecked(input, offsets, permutation);
}

}  // namespace

std::vector<at::Tensor> AllToOne(at::TensorList inputs, at::Device target, Aliasing aliasing) {
  const bool followed = CheckDense(kAllToOne, inputs);
  target = ResolveTarget(target);
  if (aliasing == Aliasing::kAllowed) {
    return MoveAbsent(inputs.vec(), target, [target](at::TensorList moving) {
      return AllToOne(moving, target, Aliasing::kForceCopy);
    });
  }
  if (followed) return AllToOneWithGrad(inputs, target);
  RECPERF_RANGE("gather/all_to_one");
  std::vector<at::Tensor> outputs = CarveLike(inputs, target);
  PlanAllToOne(outputs, inputs).Run();
  return outputs;
}

at::Tensor MergePooledEmbeddings(at::TensorList inputs, int64_t uncat_dim_size, at::Device target,
                                 int64_t cat_dim) {
  if (CheckDense(kMerge, inputs)) return MergeWithGrad(inputs, uncat_dim_size, target, cat_dim);
  return MergeDense(inputs, uncat_dim_size, target, cat_dim);
}

at::Tensor SumReduceToOne(at::TensorList inputs, at::Device target) {
  return CheckDense(kSum, inputs) ? SumWithGrad(inputs, target) : SumKernel(inputs, target);
}

at::Tensor PermutePooledEmbs(const at::Tensor& input, at::IntArrayRef offsets,
                             at::IntArrayRef permutation) {
  const bool followed = CheckDense(kPermute, input);
  CheckPermute(input, offsets, permutation);
  if (!followed) return PermuteChecked(input, offsets, permutation);
  const InverseLists inverse = Invert(offsets, permutation);
  const auto list = [](at::IntArrayRef values) { return at::tensor(values, at::kLong); };
  return PermuteWithGrad(input, list(offsets), list(permutation), list(inverse.offsets),
                         list(inverse.permutation));
}

TORCH_LIBRARY_FRAGMENT(recperf, library) {
  library.def("all_to_one(Tensor(a)[] input_tensors, Device target_device) -> Tensor(a)[]",
              AliasingAllToOne);
  library.def("all_to_one_device(Tensor[] input_tensors, Device target_device) -> Tensor[]");
  library.def(
      "merge_pooled_embeddings(Tensor[] pooled_embeddings, SymInt uncat_dim_size, "
      "Device target_device, SymInt cat_dim=1) -> Tensor");
  library.def("sum_reduce_to_one(Tensor[] input_tensors, Device target_device) -> Tensor");
  library.def(
      "permute_pooled_embs(Tensor pooled_embs, Tensor offset_dim_list, Tensor permute_list, "
      "Tensor inv_offset_dim_list, Tensor inv_permute_list) -> Tensor");
}

// This key also covers an empty list, which names no backend.
TORCH_LIBRARY_IMPL(recperf, CompositeExplicitAutograd, library) {
  library.impl("all_to_one_device", AllToOneKernel);
  library.impl("merge_pooled_embeddings", MergeKernel);
  library.impl("sum_reduce_to_one", SumKernel);
  library.impl("permute_pooled_embs", PermuteKernel);
}

TORCH_LIBRARY_IMPL(recperf, Autograd, library) {
  library.impl("all_to_one_device", AllToOneWithGrad);
  library.impl("merge_pooled_embeddings", MergeWithGrad);
  library.impl("sum_reduce_to_one", SumWithGrad);
  library.impl("permute_pooled_embs", PermuteWithGrad);
}

}  // namespace recperf
