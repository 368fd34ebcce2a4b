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
#include "lib/launch/launch.h"
#include "lib/tbe/gpu_context.h"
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

using namespace internal;

std::unique_ptr<internal::Step> MakeStep(StepSetting setting, GpuContext* gpu,
                                         CheckedBatch checked) {
  return gpu == nullptr ? MakeCpuStep(std::move(setting), std::move(checked))
                        : MakeGpuStep(std::move(setting), *gpu, std::move(checked));
}

}  // namespace

Tbe::Tbe(TbeConfig config)
    : config_(std::move(config)),
      device_(DeviceOf(config_)),
      output_width_(OutputWidth(config_)),
      bad_inputs_(std::make_unique<BadInputs>()),
      ages_(std::make_unique<TableAges>()),
      link_(std::make_shared<TbeLink>(this)),
      gpu_(device_.is_cuda() ? std::make_unique<GpuContext>(device_) : nullptr) {
  for (int64_t t = 0; t < std::ssize(config_.tables); ++t) {
    const int64_t most_steps = config_.tables[t].expire_after_steps.value_or(0);
    if (most_steps > 0) ages_->try_emplace(t, t, most_steps);
  }
}

Tbe::~Tbe() {
  const bool locked = link_->mutex.LockUnlessAbandoned();
  link_->tbe = nullptr;
  // A forked child leaves alone what the parent's threads were working on.
  const bool whole =
      locked && (!link_->origin.inherited() || (!gpu_ && (!source_ || source_->SurvivesFork())));
  if (whole && gpu_) gpu_->WaitUnlessCapturing();
  const auto drop = [whole](auto& owned) {
    if (!whole) std::ignore = owned.release();
    owned.reset();
  };
  for (const c10::intrusive_ptr<PendingStep>& pending : pending_) drop(pending->step);
  drop(step_);
  drop(held_);
  drop(ages_);
  drop(source_);
  drop(gpu_);
  if (locked) link_->mutex.unlock();
}

std::shared_ptr<Tbe*> Tbe::self() const { return {link_, &link_->tbe}; }

std::unique_lock<ForkSafeMutex> Tbe::EnterToQueue() const {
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

std::unique_lock<ForkSafeMutex> Tbe::Enter() const {
  auto lock = EnterToQueue();
  if (gpu_) gpu_->FollowAll("this call of a TBE, which waits for the GPU");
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
  if (!gpu_) return;
  gpu_->SetSteps(steps);
  gpu_->SetLearningRate(config_.optimizer.learning_rate);
}

int64_t Tbe::steps() const {
  if (!gpu_) return steps_;
  const std::scoped_lock lock(link_->mutex);
  return gpu_->StepsIfUnknown().value_or(steps_);
}

int64_t Tbe::bad_inputs() const {
  if (!gpu_) return bad_inputs_->count();
  const std::scoped_lock lock(link_->mutex);
  bad_inputs_->Note(config_, gpu_->TakeFaults(config_));
  return bad_inputs_->count();
}

void Tbe::set_training(bool training) {
  if (training && source_->ReadOnly())
    throw InputError("this TBE was opened read_only, so it cannot train");
  training_ = training;
}

void Tbe::set_steps(int64_t steps) {
  TORCH_CHECK(steps >= 0, "TBE: steps must be 0 or more, not ", steps);
  const std::scoped_lock lock(link_->mutex);
  if (gpu_) gpu_->SetSteps(steps);
  steps_ = steps;
}

void Tbe::set_learning_rate(float learning_rate) {
  const std::scoped_lock lock(link_->mutex);
  OptimizerConfig optimizer = config_.optimizer;
  optimizer.learning_rate = learning_rate;
  Validate(optimizer);
  if (gpu_) gpu_->SetLearningRate(learning_rate);
  config_.optimizer = optimizer;
}

bool Tbe::StaysOnGpu(const at::Tensor& indices) const {
  if (!gpu_) return false;
  if (source_->IdsAreRows() && ages_->empty() && indices.defined() && indices.device() == device_)
    return true;
  RefuseCapture(device_,
                "a TBE's batch that the host has to see. It needs a dense TBE without "
                "expire_after_steps, and ids on its GPU");
  return false;
}

std::optional<IdBatch> Tbe::ReadComing(const at::Tensor& indices, const at::Tensor& offsets,
                                       const LookupOptions& options) const {
  const BatchSizes& sizes = options.batch_size_per_feature_per_rank;
  if (StaysOnGpu(indices)) {
    ReadDeviceBatch(config_, device_, indices, offsets, sizes);
    return std::nullopt;
  }
  IdBatch batch = ReadBatch(config_, indices, offsets, sizes).batch;
  batch.training = training_;
  return batch;
}

void Tbe::Prefetch(const at::Tensor& indices, const at::Tensor& offsets,
                   const LookupOptions& options) {
  RECPERF_RANGE("tbe/prefetch", indices.numel());
  const auto call = EnterToQueue();
  if (auto batch = ReadComing(indices, offsets, options)) source_->Prefetch(std::move(*batch));
}

void Tbe::Announce(const at::Tensor& indices, const at::Tensor& offsets,
                   const LookupOptions& options) {
  RECPERF_RANGE("tbe/announce", indices.numel());
  const auto call = EnterToQueue();
  if (const auto batch = ReadComing(indices, offsets, options)) source_->Announce(*batch);
}

void Tbe::ReportBadInputs() {
  if (gpu_) {
    // Taking them waits for the GPU, which only an error or the one warning is worth.
    const bool reports =
        config_.bounds_check == BoundsCheck::kDeferred || bad_inputs_->count() == 0;
    if (IsCapturing(device_)) return;
    if (reports && gpu_->SawFault()) bad_inputs_->Note(config_, gpu_->TakeFaults(config_));
  }
  bad_inputs_->ThrowDeferred();
}

std::unique_ptr<internal::Step> Tbe::Begin(const at::Tensor& indices, const at::Tensor& offsets,
                                           const at::Tensor& per_sample_weights,
                                           const LookupOptions& options, bool will_update) {
  const std::vector<bool>& wanted = options.feature_requires_grad;
  TORCH_CHECK(wanted.empty() || wanted.size() == config_.feature_table_map.size(),
              "TBE: feature_requires_grad has ", wanted.size(), " entries, but there are ",
              config_.feature_table_map.size(), " features");
  ReportBadInputs();
  const BatchSizes& sizes = options.batch_size_per_feature_per_rank;
  StepSetting setting{*this, *source_, wanted, will_update};
  if (StaysOnGpu(indices)) {
    auto step =
        MakeGpuStep(std::move(setting), *gpu_,
                    ReadDeviceBatch(config_, device_, indices, offsets, sizes, per_sample_weights));
    DropSteps();
    return step;
  }
  CheckedBatch checked = ReadBatch(config_, indices, offsets, sizes, per_sample_weights);
  checked.batch.training = training_;
  bad_inputs_->Note(config_, checked.errors);
  DropSteps();  // to make room
  return MakeStep(std::move(setting), gpu(), std::move(checked));
}

void Tbe::DropSteps() {
  if (training_) step_.reset();
  std::erase_if(pending_, [](const c10::intrusive_ptr<PendingStep>& pending) {
    return pending->step == nullptr || pending.use_count() == 1;
  });
}

at::Tensor Tbe::Finish(internal::Step& step, const at::Tensor& grad_output, bool weight_gradients,
                       bool keep_rows) {
  RECPERF_RANGE("tbe/backward");
  const auto call = EnterToQueue();
  const at::Tensor gradients = step.ReadGradients(grad_output);
  // A held gradient's scale is not yet known, so no limit can be set to it.
  const OptimizerConfig& optimizer = config_.optimizer;
  const float limit = optimizer.gradient_clipping && !holding_ ? optimizer.max_gradient : INFINITY;
  at::Tensor result =
      weight_gradients ? step.SampleWeightGradients(gradients, limit) : at::Tensor();
  if (step.skipped()) {
    if (weight_gradients) result.zero_();
  } else if (holding_) {
    Hold(step, gradients);
  } else {
    KeepSeenRows(keep_rows ? nullptr : &step);
    link_->failure.Guard([&] { Update(step, gradients); });
  }
  return result;
}

void Tbe::Hold(internal::Step& step, const at::Tensor& gradients) {
  std::optional<CheckedBatch> batch = step.CopyOfBatch();
  if (!batch) return;
  if (!held_) {
    held_ = std::make_unique<HeldGradients>(std::move(*batch), gradients);
    return;
  }
  held_->CheckRoomFor(*batch);
  link_->failure.Guard([&] { held_->Add(*batch, gradients); });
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
      Update(*MakeStep({*this, *source_}, gpu(), std::move(held_->batch())), *gradients);
    });
  }
  held_.reset();
  return gradients.has_value();
}

at::Tensor Tbe::Lookup(const at::Tensor& indices, const at::Tensor& offsets,
                       const at::Tensor& per_sample_weights, const LookupOptions& options) {
  RECPERF_RANGE("tbe/forward", indices.numel());
  const auto call = EnterToQueue();
  const bool in_graph = training_ && at::GradMode::is_enabled();
  auto step = Begin(indices, offsets, per_sample_weights, options, in_graph);
  if (!in_graph) return step->Lookup();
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
  const auto call = EnterToQueue();
  auto step = Begin(indices, offsets, per_sample_weights, options, training_);
  at::Tensor output = step->Lookup();
  if (training_) step_ = std::move(step);
  return output;
}

void Tbe::Backward(const at::Tensor& grad_output) {
  const auto call = EnterToQueue();
  TORCH_CHECK(step_ != nullptr, "TBE: each Backward needs a Forward before it, in training mode");
  Finish(*step_, grad_output, /*weight_gradients=*/false, /*keep_rows=*/false);
  step_.reset();
}

}  // namespace recperf
