// One batch between its lookup and its update.

#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/step_rule.h"
#include "lib/tbe/batch.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/link.h"
#include "lib/tbe/row_source.h"

namespace recperf::internal {

class GpuContext;

kernels::OptimizerRule RuleOf(const TbeConfig& config);

// REQUIRES: `tbe` and `source` outlive it.
struct StepSetting {
  const Tbe& tbe;
  RowSource& source;
  std::vector<bool> feature_requires_grad;
  bool will_update = true;
};

class Step {
 public:
  virtual ~Step() = default;

  // Call it once at most.
  virtual at::Tensor Lookup() = 0;
  // Copies the rows, if it has not yet, so that SampleWeightGradients outlasts a change to them.
  virtual void KeepRows() = 0;

  // Checks the output's gradient, and gives it the form that the next two need.
  virtual at::Tensor ReadGradients(const at::Tensor& grad_output) const;
  virtual at::Tensor SampleWeightGradients(const at::Tensor& gradients, float max_gradient) = 0;
  virtual void Update(const at::Tensor& gradients) = 0;

  // Whether the host knows that BoundsCheck::kDeferred leaves out the update.
  bool skipped() const;
  // Nothing if it turns out to be skipped.
  virtual std::optional<CheckedBatch> CopyOfBatch();
  // Calls visit(table, ids) for each feature. REQUIRES: the host has the ids.
  template <class Visit>
  void ForEachRun(const Visit& visit) const {
    const IdBatch& runs = checked_.batch;
    for (size_t r = 0; r < runs.tables.size(); ++r) {
      visit(runs.tables[r],
            lease_->ids().subspan(runs.starts[r], runs.starts[r + 1] - runs.starts[r]));
    }
  }

 protected:
  // With `on_host`, it waits for the rows. If not, `checked` has only the output's layout.
  Step(StepSetting setting, CheckedBatch checked, bool on_host = true);

  const StepSetting setting_;
  CheckedBatch checked_;
  const std::unique_ptr<Lease> lease_;  // null unless the host has the ids
};

std::unique_ptr<Step> MakeCpuStep(StepSetting setting, CheckedBatch checked);
std::unique_ptr<Step> MakeGpuStep(StepSetting setting, GpuContext& gpu, CheckedBatch checked);
// For ids that stay on the GPU, and are their own rows there. It queues the lookup, and waits for
// it if the config's bounds_check must throw at once.
std::unique_ptr<Step> MakeGpuStep(StepSetting setting, GpuContext& gpu, const DeviceBatch& batch);

// A step that an autograd graph refers to. The graph may be freed on any thread, and after the TBE,
// so it is the TBE that frees the step.
struct PendingStep : torch::CustomClassHolder {
  PendingStep(std::shared_ptr<TbeLink> owner, std::unique_ptr<Step> begun, bool learned_weights)
      : link(std::move(owner)), step(std::move(begun)), needs_seen_rows(learned_weights) {}

  // With `retain`, another backward pass may follow.
  at::Tensor Finish(const at::Tensor& grad_output, bool weight_gradients, bool retain);

  const std::shared_ptr<TbeLink> link;
  std::unique_ptr<Step> step;  // null once it is finished
  const bool needs_seen_rows;
};

// The step's lookup, as a node of the graph.
at::Tensor LookupInGraph(const c10::intrusive_ptr<PendingStep>& pending,
                         const at::Tensor& per_sample_weights);

}  // namespace recperf::internal
