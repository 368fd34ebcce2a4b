#include "lib/tbe/tbe.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <tuple>

#include "lib/copy/copy_plan.h"
#include "lib/core/error.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/link.h"
#include "lib/tbe/step.h"

namespace recperf {
namespace {

c10::Device DeviceOf(const TbeConfig& config) {
  if (config.gpu < 0) return at::kCPU;
  const int gpus = at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0;
  if (config.gpu >= gpus) {
    throw InputError(StrFormat("gpu is {}, but libtorch {}", config.gpu,
                               at::detail::getCUDAHooks().isBuilt()
                                   ? StrFormat("sees {} GPU(s)", gpus)
                                   : "has no CUDA; build with --config=cuda"));
  }
  return {at::kCUDA, static_cast<c10::DeviceIndex>(config.gpu)};
}

}  // namespace

using namespace internal;

Tbe::Tbe(TbeConfig config)
    : config_(std::move(config)),
      device_(DeviceOf(config_)),
      link_(std::make_shared<TbeLink>(this)) {
  for (const int64_t table : config_.feature_table_map) output_width_ += config_.tables[table].dim;
  if (config_.tables[0].pooling == Pooling::kNone) output_width_ = config_.tables[0].dim;
}

Tbe::~Tbe() {
  const bool locked = link_->mutex.LockUnlessAbandoned();
  link_->tbe = nullptr;
  // A forked child leaves alone what the parent's threads were working on.
  const bool whole = locked && (!source_ || source_->SurvivesFork() || !link_->origin.inherited());
  const auto drop = [whole](auto& owned) {
    if (!whole) std::ignore = owned.release();
    owned.reset();
  };
  for (const c10::intrusive_ptr<PendingStep>& pending : pending_) drop(pending->step);
  drop(step_);
  drop(source_);
  if (locked) link_->mutex.unlock();
}

std::shared_ptr<Tbe*> Tbe::self() const { return {link_, &link_->tbe}; }

std::unique_lock<ForkSafeMutex> Tbe::Enter() const {
  if (link_->origin.inherited() && !source_->SurvivesFork()) {
    throw InputError(
        "this SSD TBE was opened before the process was forked, and only the parent can use it. "
        "Read the rows there, or give the child a TBE with a store of its own");
  }
  RefuseTransforms("a TBE");
  std::unique_lock lock(link_->mutex);
  link_->failure.Check();
  return lock;
}

void Tbe::KeepSeenRows(const internal::Step* except) const {
  for (const c10::intrusive_ptr<PendingStep>& pending : pending_) {
    if (pending->needs_seen_rows && pending->step && pending->step.get() != except &&
        pending.use_count() > 1) {
      pending->step->KeepRows();
    }
  }
}

void Tbe::Attach(std::unique_ptr<RowSource> source, int64_t steps) {
  source_ = std::move(source);
  steps_ = steps;
}

void Tbe::set_steps(int64_t steps) {
  TORCH_CHECK(steps >= 0, "TBE: steps must be 0 or more, not ", steps);
  const std::scoped_lock lock(link_->mutex);
  steps_ = steps;
}

void Tbe::set_learning_rate(float learning_rate) {
  const std::scoped_lock lock(link_->mutex);
  OptimizerConfig optimizer = config_.optimizer;
  optimizer.learning_rate = learning_rate;
  Validate(optimizer);
  config_.optimizer = optimizer;
}

void Tbe::Prefetch(const at::Tensor& indices, const at::Tensor& offsets) {
  RECPERF_RANGE("tbe/prefetch", indices.numel());
  const auto call = Enter();
  IdBatch batch = ReadBatch(config_, indices, offsets).batch;
  batch.training = training_;
  source_->Prefetch(std::move(batch));
}

std::unique_ptr<internal::Step> Tbe::Begin(const at::Tensor& indices, const at::Tensor& offsets,
                                           const at::Tensor& per_sample_weights) {
  CheckedBatch checked = ReadBatch(config_, indices, offsets);
  checked.batch.training = training_;
  std::vector<float> sample_weights;
  if (per_sample_weights.defined()) {
    const at::Tensor weights =
        ReadFloats("per_sample_weights", per_sample_weights, indices.sizes(), at::kCPU);
    sample_weights.assign(weights.const_data_ptr<float>(),
                          weights.const_data_ptr<float>() + weights.numel());
  }
  if (config_.bounds_check == BoundsCheck::kWarning && checked.errors.count > 0) {
    if (bad_inputs_ == 0) {
      TORCH_WARN("TBE: ", checked.errors.first,
                 ". This is corrected; bad_inputs() counts such cases.");
    }
    bad_inputs_ += checked.errors.count;
  }
  // Rows that no backward pass can ask for any more make room first.
  if (training_) step_.reset();
  std::erase_if(pending_, [](const c10::intrusive_ptr<PendingStep>& pending) {
    return pending->step == nullptr || pending.use_count() == 1;
  });
  return std::make_unique<internal::Step>(*this, *source_, std::move(checked),
                                          std::move(sample_weights));
}

at::Tensor Tbe::Finish(internal::Step& step, const at::Tensor& grad_output, bool weight_gradients) {
  RECPERF_RANGE("tbe/backward");
  const auto call = Enter();
  const at::Tensor gradients = step.ReadGradients(grad_output);
  at::Tensor result = weight_gradients ? step.SampleWeightGradients(gradients) : at::Tensor();
  KeepSeenRows(&step);
  link_->failure.Guard([&] { step.Update(gradients); });
  ++steps_;
  return result;
}

at::Tensor Tbe::Lookup(const at::Tensor& indices, const at::Tensor& offsets,
                       const at::Tensor& per_sample_weights) {
  RECPERF_RANGE("tbe/forward", indices.numel());
  const auto call = Enter();
  std::unique_ptr<internal::Step> step = Begin(indices, offsets, per_sample_weights);
  if (!training_ || !at::GradMode::is_enabled()) return step->Lookup();
  const bool learned = per_sample_weights.defined() && per_sample_weights.requires_grad();
  if (learned && source_->Exposed()) step->KeepRows();
  pending_.push_back(c10::make_intrusive<PendingStep>(link_, std::move(step), learned));
  return LookupInGraph(pending_.back(), per_sample_weights);
}

at::Tensor Tbe::Forward(const at::Tensor& indices, const at::Tensor& offsets,
                        const at::Tensor& per_sample_weights) {
  RECPERF_RANGE("tbe/forward", indices.numel());
  TORCH_CHECK(
      !per_sample_weights.defined() || !per_sample_weights.requires_grad() || !training_ ||
          !at::GradMode::is_enabled(),
      "TBE: per_sample_weights requires grad, but Forward computes none for it; use Lookup");
  const auto call = Enter();
  std::unique_ptr<internal::Step> step = Begin(indices, offsets, per_sample_weights);
  at::Tensor output = step->Lookup();
  if (training_) step_ = std::move(step);
  return output;
}

void Tbe::Backward(const at::Tensor& grad_output) {
  const auto call = Enter();
  TORCH_CHECK(step_ != nullptr, "TBE: each Backward needs a Forward before it, in training mode");
  Finish(*step_, grad_output, /*weight_gradients=*/false);
  step_.reset();
}

}  // namespace recperf
