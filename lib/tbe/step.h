// One batch between its lookup and its update.

#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <memory>
#include <vector>

#include "lib/launch/launch_embedding.h"
#include "lib/tbe/batch.h"
#include "lib/tbe/row_source.h"

namespace recperf {

class Tbe;

namespace internal {

class Step {
 public:
  // Waits for the rows. REQUIRES: `tbe` and `source` outlive it.
  Step(const Tbe& tbe, RowSource& source, CheckedBatch checked, std::vector<float> sample_weights);

  at::Tensor Lookup();
  at::Tensor Update(const at::Tensor& grad_output, bool weight_gradients);

 private:
  std::vector<kernels::Feature> Features() const;

  const Tbe& tbe_;
  const RowSource& source_;
  CheckedBatch checked_;
  const std::vector<float> sample_weights_;
  const std::unique_ptr<Lease> lease_;
  EmbeddingLaunch launch_;
};

// A step that an autograd graph refers to. The graph may be freed on any thread, and after the TBE,
// so it is the TBE that frees the step.
struct PendingStep : torch::CustomClassHolder {
  PendingStep(std::shared_ptr<Tbe*> owner, std::unique_ptr<Step> begun)
      : tbe(std::move(owner)), step(std::move(begun)) {}

  at::Tensor Finish(const at::Tensor& grad_output, bool weight_gradients);

  const std::shared_ptr<Tbe*> tbe;
  std::unique_ptr<Step> step;  // null once it is finished
};

// The step's lookup, as a node of the graph.
at::Tensor LookupInGraph(const c10::intrusive_ptr<PendingStep>& pending,
                         const at::Tensor& per_sample_weights);

}  // namespace internal
}  // namespace recperf
