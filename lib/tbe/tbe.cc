#include "lib/tbe/tbe.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <cmath>
#include <optional>
#include <tuple>

#include "lib/copy/copy_plan.h"
#include "lib/core/error.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/tbe/held_gradients.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/link.h"
#include "lib/tbe/row_ages.h"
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
      output_width_(OutputWidth(config_)),
      ages_(std::make_unique<TableAges>()),
      link_(std::make_shared<TbeLink>(this)) {
  for (int64_t t = 0; t < std::ssize(config_.tables); ++t) {
    const int64_t most_steps = config_.tables[t].expire_after_steps.value_or(0);
    if (most_steps > 0) ages_->try_emplace(t, t, most_steps);
  }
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
  drop(held_);
  drop(ages_);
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

std::unique_lock<ForkSafeMutex> Tbe::EnterToChange() const {
  if (source_->ReadOnly())
    throw InputError("this TBE was opened read_only, so its rows cannot be changed or committed");
  return Enter();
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
  training_ = !source_->ReadOnly();
}

void Tbe::set_training(bool training) {
  if (training && source_->ReadOnly())
    throw InputError("this TBE was opened read_only, so it cannot train");
  training_ = training;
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

void Tbe::Prefetch(const at::Tensor& indices, const at::Tensor& offsets,
                   const LookupOptions& options) {
  RECPERF_RANGE("tbe/prefetch", indices.numel());
  const auto call = Enter();
  IdBatch batch =
      ReadBatch(config_, indices, offsets, options.batch_size_per_feature_per_rank).batch;
  batch.training = training_;
  source_->Prefetch(std::move(batch));
}

std::unique_ptr<internal::Step> Tbe::Begin(const at::Tensor& indices, const at::Tensor& offsets,
                                           const at::Tensor& per_sample_weights,
                                           const LookupOptions& options) {
  const std::vector<bool>& wanted = options.feature_requires_grad;
  TORCH_CHECK(wanted.empty() || wanted.size() == config_.feature_table_map.size(),
              "TBE: feature_requires_grad has ", wanted.size(), " entries, but there are ",
              config_.feature_table_map.size(), " features");
  CheckedBatch checked = ReadBatch(config_, indices, offsets,
                                   options.batch_size_per_feature_per_rank, per_sample_weights);
  checked.batch.training = training_;
  CountBadInputs(config_, checked.errors, bad_inputs_);
  // Rows that no backward pass can ask for any more make room first.
  if (training_) step_.reset();
  std::erase_if(pending_, [](const c10::intrusive_ptr<PendingStep>& pending) {
    return pending->step == nullptr || pending.use_count() == 1;
  });
  return std::make_unique<internal::Step>(*this, *source_, std::move(checked), wanted);
}

at::Tensor Tbe::Finish(internal::Step& step, const at::Tensor& grad_output, bool weight_gradients,
                       bool keep_rows) {
  RECPERF_RANGE("tbe/backward");
  const auto call = Enter();
  const at::Tensor gradients = step.ReadGradients(grad_output);
  // A held gradient's scale is not yet known, so no limit can be set to it.
  at::Tensor result =
      weight_gradients ? step.SampleWeightGradients(gradients, /*clip=*/!holding_) : at::Tensor();
  if (holding_) {
    Hold(step, gradients);
  } else {
    KeepSeenRows(keep_rows ? nullptr : &step);
    link_->failure.Guard([&] { Update(step, gradients); });
  }
  return result;
}

void Tbe::Hold(const internal::Step& step, const at::Tensor& gradients) {
  CheckedBatch batch = step.CopyOfBatch();
  if (!held_) {
    held_ = std::make_unique<HeldGradients>(std::move(batch), gradients);
    return;
  }
  held_->CheckRoomFor(batch);
  link_->failure.Guard([&] { held_->Add(batch, gradients); });
}

void Tbe::Update(internal::Step& step, const at::Tensor& gradients) {
  step.Update(gradients);
  ++steps_;
  if (ages_->empty()) return;
  RECPERF_RANGE("tbe/expire");
  for (auto& [table, ages] : *ages_) ages.Tick();
  step.ForEachRun([this](int64_t table, std::span<const int64_t> ids) {
    if (RowAges* ages = ages_->Of(table)) ages->Renew(ids);
  });
  for (auto& [table, ages] : *ages_) {
    if (const std::vector<int64_t> ids = ages.TakeExpired(); !ids.empty())
      source_->Erase(table, ids);
  }
}

void Tbe::HoldGradients(bool hold) {
  const std::scoped_lock lock(link_->mutex);
  holding_ = hold;
}

bool Tbe::ApplyGradients(float scale) {
  RECPERF_RANGE("tbe/apply_gradients");
  const auto call = EnterToChange();
  TORCH_CHECK(std::isfinite(scale), "TBE: apply_gradients needs a finite scale, not ", scale);
  TORCH_CHECK(holding_ || held_, "TBE: apply_gradients needs hold_gradients before it");
  if (!held_) return true;
  const std::optional<at::Tensor> gradients = held_->Scaled(scale);
  if (gradients) {
    KeepSeenRows();
    link_->failure.Guard([&] {
      internal::Step step(*this, *source_, std::move(held_->batch()));
      Update(step, *gradients);
    });
  }
  held_.reset();
  return gradients.has_value();
}

at::Tensor Tbe::Lookup(const at::Tensor& indices, const at::Tensor& offsets,
                       const at::Tensor& per_sample_weights, const LookupOptions& options) {
  RECPERF_RANGE("tbe/forward", indices.numel());
  const auto call = Enter();
  std::unique_ptr<internal::Step> step = Begin(indices, offsets, per_sample_weights, options);
  if (!training_ || !at::GradMode::is_enabled()) return step->Lookup();
  const bool learned = per_sample_weights.defined() && per_sample_weights.requires_grad();
  if (learned && source_->Exposed()) step->KeepRows();
  pending_.push_back(c10::make_intrusive<PendingStep>(link_, std::move(step), learned));
  return LookupInGraph(pending_.back(), per_sample_weights);
}

at::Tensor Tbe::Forward(const at::Tensor& indices, const at::Tensor& offsets,
                        const at::Tensor& per_sample_weights, const LookupOptions& options) {
  RECPERF_RANGE("tbe/forward", indices.numel());
  TORCH_CHECK(
      !per_sample_weights.defined() || !per_sample_weights.requires_grad() || !training_ ||
          !at::GradMode::is_enabled(),
      "TBE: per_sample_weights requires grad, but Forward computes none for it; use Lookup");
  const auto call = Enter();
  std::unique_ptr<internal::Step> step = Begin(indices, offsets, per_sample_weights, options);
  at::Tensor output = step->Lookup();
  if (training_) step_ = std::move(step);
  return output;
}

void Tbe::Backward(const at::Tensor& grad_output) {
  const auto call = Enter();
  TORCH_CHECK(step_ != nullptr, "TBE: each Backward needs a Forward before it, in training mode");
  Finish(*step_, grad_output, /*weight_gradients=*/false, /*keep_rows=*/false);
  step_.reset();
}

}  // namespace recperf
