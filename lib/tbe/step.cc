#include "lib/tbe/step.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "lib/tbe/config.h"
#include "lib/tbe/tbe.h"

namespace recperf::internal {

kernels::OptimizerRule RuleOf(const TbeConfig& config) {
  const OptimizerConfig& o = config.optimizer;
  const bool adam = IsAdam(o.kind);
  const bool l2 =
      !adam && o.kind != OptimizerKind::kSgd && o.weight_decay_mode == WeightDecayMode::kL2;
  // For SGD the two modes come to the same.
  const bool decoupled = adam || (!l2 && o.weight_decay_mode != WeightDecayMode::kNone);
  const auto narrow = [](Precision precision) { return precision != Precision::kFloat32; };
  const bool rounds = narrow(o.momentum1_precision) || narrow(o.momentum2_precision) ||
                      std::ranges::any_of(config.tables, narrow, &TableConfig::precision);
  return {.fixed = {.kind = o.kind,
                    .eps = o.eps,
                    .beta1 = o.beta1,
                    .beta2 = o.beta2,
                    .l2 = l2 ? o.weight_decay : 0,
                    .max_norm = o.max_norm,
                    .max_gradient = o.gradient_clipping ? o.max_gradient : INFINITY,
                    .stochastic_rounding = config.stochastic_rounding && rounds,
                    .seed = config.seed},
          .decoupled_decay = decoupled ? o.weight_decay : 0,
          .adam = adam};
}

Step::Step(StepSetting setting, CheckedBatch checked, bool on_host)
    : setting_(std::move(setting)),
      checked_(std::move(checked)),
      lease_(on_host ? Acquire(setting_.source, checked_) : nullptr) {}

at::Tensor Step::ReadGradients(const at::Tensor& grad_output) const {
  return ReadFloats("grad_output", grad_output, checked_.output_sizes, setting_.tbe.device());
}

bool Step::skipped() const {
  return checked_.errors.count > 0 && setting_.tbe.config().bounds_check == BoundsCheck::kDeferred;
}

std::optional<CheckedBatch> Step::CopyOfBatch() {
  CheckedBatch copy = checked_;
  copy.batch.ids.assign(lease_->ids().begin(), lease_->ids().end());
  return copy;
}

at::Tensor PendingStep::Finish(const at::Tensor& grad_output, bool weight_gradients, bool retain) {
  const std::scoped_lock lock(link->mutex);
  TORCH_CHECK(link->tbe != nullptr, "TBE: it was destroyed before the backward pass of its lookup");
  TORCH_CHECK(
      step != nullptr,
      "TBE: this lookup has had its backward pass, and has let go of its rows. It can have only "
      "one, unless you pass retain_graph=True to all but the last");
  at::Tensor result = link->tbe->Finish(*step, grad_output, weight_gradients,
                                        /*keep_rows=*/retain && needs_seen_rows);
  if (!retain) step.reset();
  return result;
}

namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct TbeLookup : torch::autograd::Function<TbeLookup> {
  // `anchor` stands in for the tables, which are no tensors of the graph. It is on their device, so
  // that backward() joins the stream of the update.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& /*anchor*/,
                            const std::optional<at::Tensor>& weights,
                            const c10::intrusive_ptr<PendingStep>& pending) {
    context->saved_data["step"] = c10::IValue::make_capsule(pending);
    if (weights && weights->requires_grad()) context->saved_data["weights"] = weights->device();
    return pending->step->Lookup();
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto pending =
        c10::static_intrusive_pointer_cast<PendingStep>(context->saved_data.at("step").toCapsule());
    const auto weights = context->saved_data.find("weights");
    const bool wanted = weights != context->saved_data.end();
    const at::Tensor result =
        pending->Finish(gradients[0], wanted, torch::autograd::get_current_graph_task_keep_graph());
    return {at::Tensor(), wanted ? result.to(weights->second.toDevice()) : at::Tensor(),
            at::Tensor()};
  }
};

}  // namespace

at::Tensor LookupInGraph(const c10::intrusive_ptr<PendingStep>& pending,
                         const at::Tensor& per_sample_weights) {
  return TbeLookup::apply(
      at::empty({0}, at::dtype(at::kFloat).device(pending->link->tbe->device())).requires_grad_(),
      per_sample_weights.defined() ? std::optional(per_sample_weights) : std::nullopt, pending);
}

}  // namespace recperf::internal
