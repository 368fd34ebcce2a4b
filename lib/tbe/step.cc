#include "lib/tbe/step.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "kernels/tbe_args.h"
#include "lib/copy/carve.h"
#include "lib/tbe/config.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/tbe.h"

namespace recperf::internal {
namespace {

// What the update kernels need for the step that follows `steps` earlier ones.
kernels::Optimizer StepSettings(const TbeConfig& config, int64_t steps) {
  const OptimizerConfig& o = config.optimizer;
  const bool adam = IsAdam(o.kind);
  const bool l2 =
      !adam && o.kind != OptimizerKind::kSgd && o.weight_decay_mode == WeightDecayMode::kL2;
  // For SGD the two modes come to the same.
  const bool decoupled = adam || (!l2 && o.weight_decay_mode != WeightDecayMode::kNone);
  const auto unbias = [steps](double beta) {
    return 1 / (1 - std::pow(beta, static_cast<double>(steps) + 1));
  };
  const auto narrow = [](Precision precision) { return precision != Precision::kFloat32; };
  const bool rounds = narrow(o.momentum1_precision) || narrow(o.momentum2_precision) ||
                      std::ranges::any_of(config.tables, narrow, &TableConfig::precision);
  return {.kind = o.kind,
          .learning_rate =
              adam ? static_cast<float>(o.learning_rate * unbias(o.beta1)) : o.learning_rate,
          .eps = o.eps,
          .beta1 = o.beta1,
          .beta2 = o.beta2,
          .unbias2 = static_cast<float>(unbias(o.beta2)),
          .keep = decoupled ? 1 - o.learning_rate * o.weight_decay : 1,
          .l2 = l2 ? o.weight_decay : 0,
          .max_norm = o.max_norm,
          .max_gradient = o.gradient_clipping ? o.max_gradient : INFINITY,
          .stochastic_rounding = config.stochastic_rounding && rounds,
          .seed = config.seed,
          .step = steps};
}

}  // namespace

Step::Step(const Tbe& tbe, RowSource& source, CheckedBatch checked,
           std::vector<bool> feature_requires_grad)
    : tbe_(tbe),
      source_(source),
      checked_(std::move(checked)),
      feature_requires_grad_(std::move(feature_requires_grad)),
      lease_(Acquire(source, checked_)) {}

std::vector<kernels::Feature> Step::Features() const {
  return FeaturesOf(tbe_.config(), checked_, source_);
}

EmbeddingLaunch& Step::Launch() {
  if (!launch_ || launch_version_ != lease_->version()) {
    launch_.emplace(tbe_.device(), BagsOf(checked_, lease_->ids(), lease_->rows()));
    launch_version_ = lease_->version();
  }
  return *launch_;
}

CheckedBatch Step::CopyOfBatch() const {
  CheckedBatch copy = checked_;
  copy.batch.ids.assign(lease_->ids().begin(), lease_->ids().end());
  return copy;
}

at::Tensor Step::Lookup() {
  at::Tensor output = EmptyOutput(checked_.output_sizes, at::kFloat, tbe_.device());
  Launch().Lookup(Features(), output.mutable_data_ptr<float>());
  return AsOutput(tbe_.config(), std::move(output));
}

void Step::KeepRows() {
  if (!kept_.empty()) return;
  const c10::Device device = tbe_.device();
  std::vector<at::Tensor> kept;
  for (const kernels::Feature& feature : Features()) {
    const int64_t first = checked_.offsets[feature.first_bag];
    const int64_t count = checked_.offsets[feature.end_bag] - first;
    const at::Tensor rows = Staging(device, {count}, at::kLong);
    // Any row will do for a pruned id.
    std::ranges::transform(lease_->rows().subspan(first, count), rows.mutable_data_ptr<int64_t>(),
                           [](int64_t row) { return std::max<int64_t>(row, 0); });
    const kernels::Field& weights = feature.table.weights;
    const at::Tensor copy = Staging(device, {count, feature.table.dim}, DtypeOf(weights.precision));
    MoveRowsAndWait(device, {weights.data, weights.stride, rows.const_data_ptr<int64_t>(), count,
                             BytesIn(copy), feature.table.dim * BytesOf(weights.precision),
                             /*into_array=*/false});
    kept.push_back(copy.to(device));
  }
  kept_ = std::move(kept);
}

at::Tensor Step::ReadGradients(const at::Tensor& grad_output) const {
  return ReadFloats("grad_output", grad_output, checked_.output_sizes, tbe_.device());
}

at::Tensor Step::SampleWeightGradients(const at::Tensor& gradients, bool clip) {
  const float limit = clip ? StepSettings(tbe_.config(), tbe_.steps()).max_gradient : INFINITY;
  at::Tensor result = kept_.empty() ? Launch().SampleWeightGradients(
                                          Features(), gradients.const_data_ptr<float>(), limit)
                                    : GradientsFromKeptRows(gradients, limit);
  const std::vector<int64_t>& starts = checked_.batch.starts;
  for (size_t f = 0; f < feature_requires_grad_.size(); ++f) {
    if (!feature_requires_grad_[f]) result.slice(0, starts[f], starts[f + 1]).zero_();
  }
  return result;
}

at::Tensor Step::GradientsFromKeptRows(const at::Tensor& gradients, float limit) const {
  std::vector<kernels::Feature> features = Features();
  const std::span<const int64_t> ids = lease_->ids();
  std::vector<int64_t> rows(ids.size(), kPrunedId);
  for (size_t f = 0; f < features.size(); ++f) {
    kernels::RowArray& table = features[f].table;
    table.rows = kept_[f].size(0);
    table.weights.data = BytesIn(kept_[f]);
    table.weights.stride = table.dim * BytesOf(table.weights.precision);
    const int64_t first = checked_.offsets[features[f].first_bag];
    for (int64_t i = 0; i < table.rows; ++i) rows[first + i] = ids[first + i] < 0 ? kPrunedId : i;
  }
  return EmbeddingLaunch(tbe_.device(), BagsOf(checked_, ids, rows))
      .SampleWeightGradients(features, gradients.const_data_ptr<float>(), limit);
}

void Step::Update(const at::Tensor& gradients) {
  lease_->MarkChanged();
  Launch().Update(Features(), gradients.const_data_ptr<float>(),
                  StepSettings(tbe_.config(), tbe_.steps()));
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
  // `anchor` stands in for the tables, which are no tensors of the graph.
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
      at::empty({0}, at::kFloat).requires_grad_(),
      per_sample_weights.defined() ? std::optional(per_sample_weights) : std::nullopt, pending);
}

}  // namespace recperf::internal
