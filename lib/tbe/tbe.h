// Table-batched embeddings: pooled lookup in many tables at once, with the optimizer fused into the
// backward pass. Construct a DenseTbe or an SsdTbe; on one device and SIMD target they give the
// same bits.
//
//   Loss(tbe.Lookup(indices, offsets)).backward();  // updates the rows
//
// With F features and batch size B, `offsets` has F * B + 1 entries that rise from 0 to the number
// of indices, and bag f * B + b holds the ids of feature f in sample b. Both are 1-D int32 or int64
// tensors. Bad arguments throw c10::Error and change nothing. After any other failure the TBE is
// unchanged too, or refuses every later use of its rows with that cause.
//
// Use a TBE from one thread at a time. A backward pass on another thread takes turns with that
// thread's calls and with the destructor. See docs/tbe.md.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "lib/tbe/config.h"
#include "lib/tbe/row_layout.h"

namespace recperf {

class RowSource;

namespace internal {
class ForkSafeMutex;
class Step;
struct PendingStep;
struct TbeLink;
}  // namespace internal

class Tbe {
 public:
  Tbe(const Tbe&) = delete;
  Tbe& operator=(const Tbe&) = delete;
  virtual ~Tbe();

  // With feature_table_map filled in.
  const TbeConfig& config() const { return config_; }
  // Of the outputs.
  c10::Device device() const { return device_; }
  // The sum of the features' dimensions; without pooling, their one dimension.
  int64_t output_width() const { return output_width_; }

  // How many updates there have been, earlier checkpoints included. Adam's bias correction and
  // stochastic rounding depend on it.
  int64_t steps() const { return steps_; }
  void set_steps(int64_t steps);
  // For the updates from now on. Throws InputError if it is negative.
  void set_learning_rate(float learning_rate);

  // In eval mode, a lookup keeps nothing for a backward pass, and causes nothing new to be stored.
  bool training() const { return training_; }
  void set_training(bool training) { training_ = training; }

  // How many ids and offsets BoundsCheck::kWarning has corrected.
  int64_t bad_inputs() const { return bad_inputs_; }

  // Starts to fetch the rows of a coming batch. Only a hint: it never changes a result.
  void Prefetch(const at::Tensor& indices, const at::Tensor& offsets);

  // Returns float32 [B, output_width()], features side by side, or [ids, dim] without pooling. Each
  // row is first multiplied by its entry in `per_sample_weights`, if given. An empty bag gives
  // zeros.
  //
  // Autograd's backward pass through the result updates the rows, each once, and gives
  // `per_sample_weights` their gradient, from the rows as this call saw them. The rows stay in
  // memory until then, or until the result's graph is freed.
  at::Tensor Lookup(const at::Tensor& indices, const at::Tensor& offsets,
                    const at::Tensor& per_sample_weights = {});

  // The same outside autograd: Backward updates the rows of the last Forward.
  at::Tensor Forward(const at::Tensor& indices, const at::Tensor& offsets,
                     const at::Tensor& per_sample_weights = {});
  void Backward(const at::Tensor& grad_output);

  // CPU copies of the rows `ids` of one table, in their stored dtype: [ids, dim], or [ids] for a
  // state with one value a row. State 0 is momentum1 and state 1 is momentum2.
  at::Tensor Weights(int64_t table, const at::Tensor& ids);
  at::Tensor OptimizerState(int64_t table, const at::Tensor& ids, int64_t which = 0);
  int64_t num_optimizer_states() const;

  // Each leaves the rest of the row alone. Values of another floating dtype are rounded to nearest.
  // Of equal ids, the last one wins.
  void SetWeights(int64_t table, const at::Tensor& ids, const at::Tensor& weights);
  void SetOptimizerState(int64_t table, const at::Tensor& ids, const at::Tensor& values,
                         int64_t which = 0);

 protected:
  // REQUIRES: `config` is validated.
  explicit Tbe(TbeConfig config);
  // A subclass's constructor calls this once.
  void Attach(std::unique_ptr<RowSource> source, int64_t steps);

  // Points to this TBE until it is destroyed, and is null from then on.
  std::shared_ptr<Tbe*> self() const;
  const std::shared_ptr<internal::TbeLink>& link() const { return link_; }
  // Starts a call that uses rows. Throws after a failure, and in a child that cannot use them.
  [[nodiscard]] std::unique_lock<internal::ForkSafeMutex> Enter() const;
  // For before rows change. Lookups that will need them for a gradient make copies.
  void KeepSeenRows(const internal::Step* except = nullptr) const;
  // Throws unless the optimizer has that state.
  RowPart StatePart(int64_t which) const;

 private:
  friend struct internal::PendingStep;

  std::unique_ptr<internal::Step> Begin(const at::Tensor& indices, const at::Tensor& offsets,
                                        const at::Tensor& per_sample_weights);
  // Returns the gradient of the per-sample weights, if it is wanted.
  at::Tensor Finish(internal::Step& step, const at::Tensor& grad_output, bool weight_gradients);

  at::Tensor ReadPart(int64_t table, RowPart part, const at::Tensor& ids);
  void WritePart(int64_t table, RowPart part, const at::Tensor& ids, const at::Tensor& values);

  TbeConfig config_;
  const c10::Device device_;
  int64_t output_width_ = 0;
  int64_t steps_ = 0;
  int64_t bad_inputs_ = 0;
  bool training_ = true;
  const std::shared_ptr<internal::TbeLink> link_;
  std::unique_ptr<RowSource> source_;
  // After source_, which their leases need.
  std::unique_ptr<internal::Step> step_;
  std::vector<c10::intrusive_ptr<internal::PendingStep>> pending_;
};

}  // namespace recperf
