#include "lib/wrappers/internal/regrouping.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "lib/copy/carve.h"
#include "lib/copy/copy_plan.h"
#include "lib/core/nvtx.h"

namespace recperf::internal {
namespace {

using Tensors = std::vector<at::Tensor>;

at::DimVector WithLength(const at::Tensor& like, int64_t key_dim, int64_t length) {
  at::DimVector size(like.sizes());
  size[key_dim] = length;
  return size;
}

// Moves each run from its input to its group, or the first run of each range back again.
void CopyRuns(const Regrouping& plan, at::TensorList inputs, at::TensorList groups, bool back) {
  const int64_t dim = plan.key_dim;
  at::DimVector box(inputs[0].sizes());
  CopyPlan copies(plan.runs.size());
  for (const Regrouping::Run& run : plan.runs) {
    const at::Tensor& input = inputs[run.input];
    const at::Tensor& group = groups[run.group];
    const int64_t in_input = run.input_offset * input.stride(dim);
    const int64_t in_group = run.group_offset * group.stride(dim);
    box[dim] = run.length;
    if (!back) {
      copies.AddBox(group, in_group, input, in_input, box);
    } else if (!run.repeat) {
      copies.AddBox(input, in_input, group, in_group, box);
    }
  }
  copies.Run();
}

Tensors Forward(const Regrouping& plan, at::TensorList values) {
  Tensors groups;
  groups.reserve(plan.groups.size());
  for (const Regrouping::Group& group : plan.groups) {
    groups.push_back(EmptyOutput(WithLength(values[0], plan.key_dim, group.length),
                                 values[0].scalar_type(), values[0].device()));
  }
  CopyRuns(plan, values, groups, /*back=*/false);
  return groups;
}

Tensors Backward(const Regrouping& plan, const Tensors& grads) {
  RECPERF_RANGE("wrappers/regroup/backward");
  // A graph of the backward pass itself, or a keyed or batched gradient, needs ATen's ops.
  const bool by_plan = !at::GradMode::is_enabled() && std::ranges::all_of(grads, IsPlainMemory);
  Tensors sums;
  for (size_t i = 0; i < plan.layouts.size(); ++i) {
    const at::DimVector size = WithLength(grads[0], plan.key_dim, plan.layouts[i].total_length());
    sums.push_back(by_plan && plan.unused_length[i] == 0
                       ? EmptyOutput(size, grads[0].scalar_type(), grads[0].device())
                       : grads[0].new_zeros(size));
  }
  if (by_plan) CopyRuns(plan, sums, grads, /*back=*/true);
  for (const Regrouping::Run& run : plan.runs) {
    if (by_plan && !run.repeat) continue;
    sums[run.input]
        .narrow(plan.key_dim, run.input_offset, run.length)
        .add_(grads[run.group].narrow(plan.key_dim, run.group_offset, run.length));
  }
  return sums;
}

struct SavedPlan : torch::CustomClassHolder {
  explicit SavedPlan(std::shared_ptr<const Regrouping> saved) : plan(std::move(saved)) {}
  std::shared_ptr<const Regrouping> plan;
};

struct RegroupFunction : torch::autograd::Function<RegroupFunction> {
  static Tensors forward(torch::autograd::AutogradContext* context, at::TensorList values,
                         const std::shared_ptr<const Regrouping>& plan) {
    context->saved_data["plan"] = c10::IValue::make_capsule(c10::make_intrusive<SavedPlan>(plan));
    return Forward(*plan, values);
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& grads) {
    const auto& saved = static_cast<SavedPlan&>(*context->saved_data["plan"].toCapsule());
    Tensors sums = Backward(*saved.plan, grads);
    sums.emplace_back();  // For `plan`.
    return sums;
  }
};

// For what the planner cannot do: mixed dtypes, forward-mode gradients, tensor subclasses.
Tensors SliceAndCat(const Regrouping& plan, const Tensors& values) {
  std::vector<Tensors> blocks(plan.groups.size());
  for (size_t g = 0; g < blocks.size(); ++g) {
    // Empty blocks give the group its dtype and shape even if it has no runs.
    for (const size_t input : plan.groups[g].inputs) {
      blocks[g].push_back(values[input].narrow(plan.key_dim, 0, 0));
    }
  }
  for (const Regrouping::Run& run : plan.runs) {
    blocks[run.group].push_back(
        values[run.input].narrow(plan.key_dim, run.input_offset, run.length));
  }
  Tensors groups;
  for (const Tensors& group : blocks) groups.push_back(at::cat(group, plan.key_dim));
  return groups;
}

}  // namespace

Tensors RunRegrouping(const std::shared_ptr<const Regrouping>& plan, Tensors values,
                      std::optional<at::ScalarType> dtype) {
  if (plan->groups.empty()) return {};
  bool plannable = true;
  bool requires_grad = false;
  for (at::Tensor& input : values) {
    if (dtype) input = input.to(*dtype);
    plannable &=
        IsPlainMemory(input) && input.dtype() == values[0].dtype() && !input._fw_grad(0).defined();
    requires_grad |= input.requires_grad();
  }
  if (!plannable) return SliceAndCat(*plan, values);
  if (!requires_grad || !at::GradMode::is_enabled()) return Forward(*plan, values);
  return RegroupFunction::apply(at::TensorList(values), plan);
}

}  // namespace recperf::internal
