// One batch between its lookup and its update.

#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lib/launch/launch_embedding.h"
#include "lib/tbe/batch.h"
#include "lib/tbe/link.h"
#include "lib/tbe/row_source.h"

namespace recperf::internal {

class Step {
 public:
  // Waits for the rows. REQUIRES: `tbe` and `source` outlive it.
  Step(const Tbe& tbe, RowSource& source, CheckedBatch checked,
       std::vector<bool> feature_requires_grad = {});

  at::Tensor Lookup();
  // Copies the rows, if it has not yet, so that SampleWeightGradients outlasts a change to them.
  void KeepRows();

  // Checks the output's gradient, and gives it the form that the next two need.
  at::Tensor ReadGradients(const at::Tensor& grad_output) const;
  at::Tensor SampleWeightGradients(const at::Tensor& gradients, bool clip);
  void Update(const at::Tensor& gradients);

  CheckedBatch CopyOfBatch() const;
  // Calls visit(table, ids) for each feature.
  template <class Visit>
  void ForEachRun(const Visit& visit) const {
    const IdBatch& runs = checked_.batch;
    for (size_t r = 0; r < runs.tables.size(); ++r) {
      visit(runs.tables[r],
            lease_->ids().subspan(runs.starts[r], runs.starts[r + 1] - runs.starts[r]));
    }
  }

 private:
  std::vector<kernels::Feature> Features() const;
  // For the rows where they are now.
  EmbeddingLaunch& Launch();
  at::Tensor GradientsFromKeptRows(const at::Tensor& gradients, float limit) const;

  const Tbe& tbe_;
  const RowSource& source_;
  CheckedBatch checked_;
  const std::vector<bool> feature_requires_grad_;
  const std::unique_ptr<Lease> lease_;
  std::optional<EmbeddingLaunch> launch_;
  int64_t launch_version_ = 0;    // of the lease
  std::vector<at::Tensor> kept_;  // empty, or each block's weights, a row for each id
};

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
