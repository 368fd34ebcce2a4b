#include "lib/gather/autograd.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/custom_function.h>

#include "lib/gather/checks.h"

namespace recperf::internal {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The registered op `name`, which has the signature of kFunction.
template <auto kFunction>
const auto& Op(const char* name) {
  static const auto kOp = c10::Dispatcher::singleton()
                              .findSchemaOrThrow(name, "")
                              .typed<std::remove_pointer_t<decltype(kFunction)>>();
  return kOp;
}

const auto& AllToOneOp() { return Op<AllToOneWithGrad>("recperf::all_to_one_device"); }
const auto& MergeOp() { return Op<MergeWithGrad>("recperf::merge_pooled_embeddings"); }
const auto& SumOp() { return Op<SumWithGrad>("recperf::sum_reduce_to_one"); }
const auto& PermuteOp() { return Op<PermuteWithGrad>("recperf::permute_pooled_embs"); }

// A node that records nothing would still cost as much as copying small inputs.
template <class Handle, class... Args>
auto Unrecorded(const Handle& op, const Args&... args) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  return op.call(args...);
}

void SaveDevices(AutogradContext* context, at::TensorList inputs) {
  c10::List<at::Device> devices;
  for (const at::Tensor& input : inputs) devices.push_back(input.device());
  context->saved_data["devices"] = devices;
  context->set_materialize_grads(false);
}

// Sends grad_of(i) to the device of input i. The op's `others` other arguments have no gradient.
template <class GradOf>
variable_list ToInputDevices(AutogradContext* context, size_t others, const GradOf& grad_of) {
  const c10::ArrayRef<c10::IValue> devices = context->saved_data["devices"].toListRef();
  variable_list grads(devices.size() + others);
  for (size_t i = 0; i < devices.size(); ++i) {
    if (!context->needs_input_grad(i)) continue;
    if (const at::Tensor grad = grad_of(i); grad.defined())
      grads[i] = grad.to(devices[i].toDevice());
  }
  return grads;
}

struct AllToOneNode : torch::autograd::Function<AllToOneNode> {
  static variable_list forward(AutogradContext* context, at::TensorList inputs, at::Device target,
                               const std::vector<bool>& followed) {
    SaveDevices(context, inputs);
    variable_list outputs = Unrecorded(AllToOneOp(), inputs, target);
    variable_list constant;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!followed[i]) constant.push_back(outputs[i]);
    }
    context->mark_non_differentiable(constant);
    return outputs;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return ToInputDevices(context, 2, [&](size_t i) { return grads[i]; });
  }
};

struct MergeNode : torch::autograd::Function<MergeNode> {
  static at::Tensor forward(AutogradContext* context, at::TensorList inputs,
                            const c10::SymInt& uncat_dim_size, at::Device target,
                            const c10::SymInt& cat_dim) {
    SaveDevices(context, inputs);
    at::Tensor output = Unrecorded(MergeOp(), inputs, uncat_dim_size, target, cat_dim);
    const int64_t dim = cat_dim.guard_int(__FILE__, __LINE__);
    std::vector<c10::SymInt> extents;
    for (const at::Tensor& input : inputs) extents.push_back(input.sym_size(dim));
    context->saved_data["dim"] = dim;
    context->saved_data["extents"] = extents;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const std::vector<c10::SymInt> extents = context->saved_data["extents"].toSymIntVector();
    variable_list parts(extents.size());
    if (grads[0].defined()) {
      parts = grads[0].split_with_sizes_symint(extents, context->saved_data["dim"].toInt());
    }
    return ToInputDevices(context, 3, [&](size_t i) { return parts[i]; });
  }
};

struct SumNode : torch::autograd::Function<SumNode> {
  static at::Tensor forward(AutogradContext* context, at::TensorList inputs, at::Device target) {
    SaveDevices(context, inputs);
    return Unrecorded(SumOp(), inputs, target);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return ToInputDevices(context, 1, [&](size_t /*i*/) { return grads[0]; });
  }
};

struct PermuteNode : torch::autograd::Function<PermuteNode> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& offsets, const at::Tensor& permutation,
                            const at::Tensor& inverse_offsets,
                            const at::Tensor& inverse_permutation) {
    context->save_for_backward({inverse_offsets, inverse_permutation, offsets, permutation});
    return Unrecorded(PermuteOp(), input, offsets, permutation, inverse_offsets,
                      inverse_permutation);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list lists = context->get_saved_variables();
    return {PermuteOp().call(grads[0], lists[0], lists[1], lists[2], lists[3]), {}, {}, {}, {}};
  }
};

}  // namespace

std::vector<at::Tensor> AllToOneWithGrad(at::TensorList inputs, at::Device target) {
  if (!CheckDense(kAllToOne, inputs)) return Unrecorded(AllToOneOp(), inputs, target);
  std::vector<bool> followed;
  for (const at::Tensor& input : inputs) followed.push_back(input.requires_grad());
  return AllToOneNode::apply(inputs, target, followed);
}

// NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
at::Tensor MergeWithGrad(at::TensorList inputs, c10::SymInt uncat_dim_size, at::Device target,
                         c10::SymInt cat_dim) {
  if (!CheckDense(kMerge, inputs))
    return Unrecorded(MergeOp(), inputs, uncat_dim_size, target, cat_dim);
  return MergeNode::apply(inputs, uncat_dim_size, target, cat_dim);
}
// NOLINTEND(performance-unnecessary-value-param)

at::Tensor SumWithGrad(at::TensorList inputs, at::Device target) {
  if (!CheckDense(kSum, inputs)) return Unrecorded(SumOp(), inputs, target);
  return SumNode::apply(inputs, target);
}

at::Tensor PermuteWithGrad(const at::Tensor& input, const at::Tensor& offsets,
                           const at::Tensor& permutation, const at::Tensor& inverse_offsets,
                           const at::Tensor& inverse_permutation) {
  if (!CheckDense(kPermute, input)) {
    return Unrecorded(PermuteOp(), input, offsets, permutation, inverse_offsets,
                      inverse_permutation);
  }
  return PermuteNode::apply(input, offsets, permutation, inverse_offsets, inverse_permutation);
}

}  // namespace recperf::internal
