#include "lib/tbe/step.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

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
      o.kind == OptimizerKind::kRowwiseAdagrad && o.weight_decay_mode == WeightDecayMode::kL2;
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
           std::vector<float> sample_weights)
    : tbe_(tbe),
      source_(source),
      checked_(std::move(checked)),
      sample_weights_(std::move(sample_weights)),
      lease_(source.Acquire(std::move(checked_.batch))),
      launch_(tbe.device(), BagsOver(lease_->rows())) {}

kernels::Bags Step::BagsOver(std::span<const int64_t> rows) const {
  return {checked_.offsets.data(),
          std::ssize(checked_.offsets) - 1,
          rows.data(),
          lease_->ids().data(),
          sample_weights_.empty() ? nullptr : sample_weights_.data(),
          std::ssize(rows),
          tbe_.output_width()};
}

std::vector<kernels::Feature> Step::Features() const {
  const TbeConfig& config = tbe_.config();
  std::vector<kernels::Feature> features;
  features.reserve(config.feature_table_map.size());
  int64_t column = 0;
  for (const int64_t index : config.feature_table_map) {
    const TableConfig& table = config.tables[index];
    const int64_t first_bag = checked_.first_bags[features.size()];
    const int64_t end_bag = checked_.first_bags[features.size() + 1];
    features.push_back({source_.Rows(index), index, first_bag, end_bag,
                        table.pooling == Pooling::kNone ? first_bag * table.dim : column,
                        table.pooling == Pooling::kMean});
    column += table.dim;
  }
  return features;
}

at::Tensor Step::Lookup() {
  at::Tensor output =
      EmptyOutput({checked_.output_rows, tbe_.output_width()}, at::kFloat, tbe_.device());
  launch_.Lookup(Features(), output.mutable_data_ptr<float>());
  return output;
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
  return ReadFloats("grad_output", grad_output, {checked_.output_rows, tbe_.output_width()},
                    tbe_.device());
}

at::Tensor Step::SampleWeightGradients(const at::Tensor& gradients) {
  const float limit = StepSettings(tbe_.config(), tbe_.steps()).max_gradient;
  std::vector<kernels::Feature> features = Features();
  if (kept_.empty())
    return launch_.SampleWeightGradients(features, gradients.const_data_ptr<float>(), limit);
  std::vector<int64_t> rows(lease_->rows().size());
  for (size_t f = 0; f < features.size(); ++f) {
    kernels::RowArray& table = features[f].table;
    table.rows = kept_[f].size(0);
    table.weights.data = BytesIn(kept_[f]);
    table.weights.stride = table.dim * BytesOf(table.weights.precision);
    const int64_t first = checked_.offsets[features[f].first_bag];
    for (int64_t i = 0; i < table.rows; ++i)
      rows[first + i] = lease_->rows()[first + i] < 0 ? -1 : i;
  }
  return EmbeddingLaunch(tbe_.device(), BagsOver(rows))
      .SampleWeightGradients(features, gradients.const_data_ptr<float>(), limit);
}

void Step::Update(const at::Tensor& gradients) {
  lease_->MarkChanged();
  launch_.Update(Features(), gradients.const_data_ptr<float>(),
                 StepSettings(tbe_.config(), tbe_.steps()));
}

at::Tensor PendingStep::Finish(const at::Tensor& grad_output, bool weight_gradients) {
  const std::scoped_lock lock(link->mutex);
  TORCH_CHECK(link->tbe != nullptr, "TBE: it was destroyed before the backward pass of its lookup");
  TORCH_CHECK(step != nullptr,
              "TBE: a lookup's rows are updated in its backward pass, so it can have only one; add "
              "up the losses first");
  at::Tensor result = link->tbe->Finish(*step, grad_output, weight_gradients);
  step.reset();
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
    const at::Tensor result = pending->Finish(gradients[0], wanted);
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
