#include <ATen/ATen.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "lib/copy/carve.h"
#include "lib/launch/launch_embedding.h"
#include "lib/tbe/step.h"
#include "lib/tbe/tbe.h"

namespace recperf::internal {
namespace {

class CpuStep final : public Step {
 public:
  CpuStep(StepSetting setting, CheckedBatch checked)
      : Step(std::move(setting), std::move(checked)) {}

  at::Tensor Lookup() override {
    at::Tensor output = EmptyOutput(checked_.output_sizes, at::kFloat, at::kCPU);
    const std::vector<kernels::Feature> features = Features();
    LookupOnCpu(Bags(), features, output.mutable_data_ptr<float>());
    return AsOutput(setting_.tbe.config(), std::move(output));
  }

  void KeepRows() override {
    if (!kept_.empty()) return;
    std::vector<at::Tensor> kept;
    for (const kernels::Feature& feature : Features()) {
      const int64_t first = checked_.offsets[feature.first_bag];
      const int64_t count = checked_.offsets[feature.end_bag] - first;
      std::vector<int64_t> rows(count);
      // Any row will do for a pruned id.
      std::ranges::transform(lease_->rows().subspan(first, count), rows.begin(),
                             [](int64_t row) { return std::max<int64_t>(row, 0); });
      const kernels::Field& weights = feature.table.weights;
      kept.push_back(Staging(at::kCPU, {count, feature.table.dim}, DtypeOf(weights.precision)));
      MoveRowsAndWait(at::kCPU,
                      {weights.data, weights.stride, rows.data(), count, BytesIn(kept.back()),
                       feature.table.dim * BytesOf(weights.precision),
                       /*into_array=*/false});
    }
    kept_ = std::move(kept);
  }

  at::Tensor SampleWeightGradients(const at::Tensor& gradients, float max_gradient) override {
    std::vector<kernels::Feature> features = Features();
    const std::vector<int64_t> kept_rows = PointAtKeptRows(features);
    at::Tensor result = SampleWeightGradientsOnCpu(
        kept_.empty() ? Bags() : BagsOf(checked_, lease_->ids(), kept_rows), features,
        gradients.const_data_ptr<float>(), max_gradient);
    const std::vector<int64_t>& starts = checked_.batch.starts;
    for (size_t f = 0; f < setting_.feature_requires_grad.size(); ++f) {
      if (!setting_.feature_requires_grad[f]) result.slice(0, starts[f], starts[f + 1]).zero_();
    }
    return result;
  }

  void Update(const at::Tensor& gradients) override {
    const TbeConfig& config = setting_.tbe.config();
    lease_->MarkChanged();
    const std::vector<kernels::Feature> features = Features();
    UpdateOnCpu(Bags(), features, gradients.const_data_ptr<float>(),
                RuleOf(config).At({setting_.tbe.steps(), config.optimizer.learning_rate}));
  }

 private:
  // These two are for the rows where they are now.
  std::vector<kernels::Feature> Features() const {
    return FeaturesOf(setting_.tbe.config(), checked_, setting_.source);
  }
  kernels::Bags Bags() const { return BagsOf(checked_, lease_->ids(), lease_->rows()); }

  // Returns each id's row among them. Does nothing if there are none.
  std::vector<int64_t> PointAtKeptRows(std::vector<kernels::Feature>& features) const {
    if (kept_.empty()) return {};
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
    return rows;
  }

  std::vector<at::Tensor> kept_;  // empty, or each block's weights, a row for each id
};

}  // namespace

std::unique_ptr<Step> MakeCpuStep(StepSetting setting, CheckedBatch checked) {
  return std::make_unique<CpuStep>(std::move(setting), std::move(checked));
}

}  // namespace recperf::internal
