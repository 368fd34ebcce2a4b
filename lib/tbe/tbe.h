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
#include <optional>
#include <vector>

#include "lib/tbe/config.h"
#include "lib/tbe/row_layout.h"

namespace recperf {

class RowSource;
struct IdBatch;

namespace internal {
class BadInputs;
class ForkSafeMutex;
class GpuContext;
class HeldGradients;
class Step;
struct PendingStep;
struct TableAges;
struct TbeLink;
}  // namespace internal

struct LookupOptions {
  // If not empty, entry [f][r] is the batch size of feature f on rank r. Bags are then ordered by
  // feature, rank and sample. The output is 1-D, and ordered by rank, feature and sample.
  std::vector<std::vector<int64_t>> batch_size_per_feature_per_rank;
  // If not empty, the per-sample weights of the features that have false get a gradient of zero.
  std::vector<bool> feature_requires_grad;
};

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
  // stochastic rounding depend on it. It waits for a GPU that may have skipped or replayed one.
  int64_t steps() const;
  void set_steps(int64_t steps);
  // For the updates from now on. Throws InputError if it is negative.
  void set_learning_rate(float learning_rate);

  // In eval mode, a lookup keeps nothing for a backward pass, and causes nothing new to be stored.
  bool training() const { return training_; }
  void set_training(bool training);

  // How many ids and offsets BoundsCheck::kWarning or kDeferred has met. It waits for a GPU.
  int64_t bad_inputs() const;

  // Starts to fetch the rows of a coming batch. Only a hint: it never changes a result.
  void Prefetch(const at::Tensor& indices, const at::Tensor& offsets,
                const LookupOptions& options = {});
  // Tells a cache with CachePolicy::kLookahead the ids of a coming batch, so that it keeps the rows
  // that are needed soonest. Announce batches in their order, and before any Prefetch of them. Only
  // a hint, which fetches nothing. The last kMostAnnouncedBatches count.
  void Announce(const at::Tensor& indices, const at::Tensor& offsets,
                const LookupOptions& options = {});

  // Returns [B, output_width()], features side by side, or [ids, dim] without pooling. Each row is
  // first multiplied by its entry in `per_sample_weights`, if given. An empty bag gives zeros.
  //
  // Autograd's backward pass through the result updates the rows, each once, and gives
  // `per_sample_weights` their gradient, from the rows as this call saw them. The rows stay in
  // memory until then, or until the result's graph is freed. If the graph is retained, each further
  // backward pass is another update.
  at::Tensor Lookup(const at::Tensor& indices, const at::Tensor& offsets,
                    const at::Tensor& per_sample_weights = {}, const LookupOptions& options = {});

  // The same outside autograd: Backward updates the rows of the last Forward.
  at::Tensor Forward(const at::Tensor& indices, const at::Tensor& offsets,
                     const at::Tensor& per_sample_weights = {}, const LookupOptions& options = {});
  void Backward(const at::Tensor& grad_output);

  // While gradients are held, backward passes change no row, and only add up. Those that are held
  // when it is turned off still wait for ApplyGradients.
  void HoldGradients(bool hold);
  // One step with their sum times `scale`, if there are any. Returns false, and drops them without
  // a step, if one is not finite.
  bool ApplyGradients(float scale = 1);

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

  // Makes the rows as if they had never been touched.
  void Erase(int64_t table, const at::Tensor& ids);
  // Int64, on the CPU and sorted: the ids that hold trained or written rows.
  at::Tensor StoredIds(int64_t table);

 protected:
  // REQUIRES: `config` is validated.
  explicit Tbe(TbeConfig config);
  // A subclass's constructor calls this once.
  void Attach(std::unique_ptr<RowSource> source, int64_t steps);

  // Points to this TBE until it is destroyed, and is null from then on.
  std::shared_ptr<Tbe*> self() const;
  const std::shared_ptr<internal::TbeLink>& link() const { return link_; }
  // Null on the CPU.
  internal::GpuContext* gpu() const { return gpu_.get(); }
  // Starts a call that only queues work on rows. Throws after a failure, and in a child that cannot
  // use them.
  [[nodiscard]] std::unique_lock<internal::ForkSafeMutex> EnterToQueue() const;
  // The same for a call that waits for them, and so cannot go into a CUDA graph.
  [[nodiscard]] std::unique_lock<internal::ForkSafeMutex> Enter() const;
  // The same for a call that changes them. Throws InputError if they are read-only.
  [[nodiscard]] std::unique_lock<internal::ForkSafeMutex> EnterToChange() const;
  internal::TableAges& ages() const { return *ages_; }
  // For before rows change. Lookups that will need them for a gradient make copies.
  void KeepSeenRows(const internal::Step* except = nullptr) const;
  // Throws unless the optimizer has that state.
  RowPart StatePart(int64_t which) const;

 private:
  friend struct internal::PendingStep;

  // Whether the host need never see the batch of these ids.
  bool StaysOnGpu(const at::Tensor& indices) const;
  void ReportBadInputs();
  // The checked ids of a coming batch, unless they stay on the GPU.
  std::optional<IdBatch> ReadComing(const at::Tensor& indices, const at::Tensor& offsets,
                                    const LookupOptions& options) const;
  std::unique_ptr<internal::Step> Begin(const at::Tensor& indices, const at::Tensor& offsets,
                                        const at::Tensor& per_sample_weights,
                                        const LookupOptions& options, bool will_update);
  // Lets go of the rows that no backward pass can ask for any more.
  void DropSteps();
  // Returns the gradient of the per-sample weights, if it is wanted. With `keep_rows`, the step can
  // give that again after the update.
  at::Tensor Finish(internal::Step& step, const at::Tensor& grad_output, bool weight_gradients,
                    bool keep_rows);
  void Hold(internal::Step& step, const at::Tensor& gradients);
  // One step of the optimizer, and of the rows' ages.
  void Update(internal::Step& step, const at::Tensor& gradients);

  at::Tensor ReadPart(int64_t table, RowPart part, const at::Tensor& ids);
  void WritePart(int64_t table, RowPart part, const at::Tensor& ids, const at::Tensor& values);

  TbeConfig config_;
  const c10::Device device_;
  const int64_t output_width_;
  int64_t steps_ = 0;
  std::unique_ptr<internal::BadInputs> bad_inputs_;
  bool training_ = true;
  bool holding_ = false;
  std::unique_ptr<internal::HeldGradients> held_;
  std::unique_ptr<internal::TableAges> ages_;
  const std::shared_ptr<internal::TbeLink> link_;
  std::unique_ptr<internal::GpuContext> gpu_;
  std::unique_ptr<RowSource> source_;
  // After source_, which their leases need.
  std::unique_ptr<internal::Step> step_;
  std::vector<c10::intrusive_ptr<internal::PendingStep>> pending_;
};

}  // namespace recperf
