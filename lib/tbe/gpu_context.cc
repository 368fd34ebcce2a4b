#include "lib/tbe/gpu_context.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <exception>
#include <span>
#include <utility>

#include "kernels/cuda/table.h"
#include "lib/launch/cuda_stream.h"
#include "lib/launch/launch.h"
#include "lib/launch/launch_embedding.h"

namespace recperf::internal {
namespace {

namespace cuda = kernels::cuda;

c10::Device Started(c10::Device gpu) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  return gpu;
}

}  // namespace

StreamMemory::StreamMemory(at::Tensor tensor)
    : tensor_(std::move(tensor)), owner_(CurrentStream(tensor_.device())) {}

StreamMemory::StreamMemory(int64_t bytes, c10::Device gpu)
    : StreamMemory(at::empty({bytes}, at::dtype(at::kByte).device(gpu))) {}

void StreamMemory::UseOn(c10::Stream stream) const {
  if (!owner_ || *owner_ == stream) return;
  c10::impl::VirtualGuardImpl(at::kCUDA).recordDataPtrOnStream(tensor_.storage().data_ptr(),
                                                               stream);
}

GpuContext::GpuContext(c10::Device device) : device_(Started(device)), side_(SideStream(device)) {
  RefuseCapture(device, "the construction of a TBE");
  Queue([this](const Turn& turn) {
    state_ = StreamMemory(sizeof(State), device_);
    cuda::Zero(state_.as<State>(), sizeof(State), turn.handle);
    first_fault_ = Staging(device_, {sizeof(cuda::FirstFault)}, at::kByte).zero_();
  });
}

GpuContext::Turn GpuContext::Follow() {
  const c10::Stream stream = CurrentStream(device_);
  const cuda::Stream handle = NativeHandle(stream);
  const bool capturing = cuda::IsCapturing(handle);
  captured_ |= capturing;
  if (!capturing && last_stream_ && *last_stream_ != stream) last_work_->block(stream);
  return {stream, handle, capturing};
}

void GpuContext::Mark(const Turn& turn) {
  if (turn.capturing) return;
  if (last_work_.use_count() != 1) last_work_ = std::make_shared<c10::Event>(at::kCUDA);
  last_work_->record(turn.stream);
  last_stream_ = turn.stream;
}

void GpuContext::FollowAll(const char* what) {
  RefuseCapture(device_, what);
  const c10::DeviceGuard guard(device_);
  if (captured_) cuda::SynchronizeDevice();
  Follow();
}

void GpuContext::WaitUnlessCapturing() noexcept {
  try {
    // A garbage collector may destroy a TBE there. libtorch has waited for the GPU before it began.
    if (IsCapturing(device_)) return;
    const c10::DeviceGuard guard(device_);
    captured_ ? cuda::SynchronizeDevice() : last_work_->synchronize();
  } catch (const std::exception&) {
    // CUDA has failed or shut down, so nothing runs any more.
  }
}

std::shared_ptr<const UploadedFeatures> GpuContext::Upload(std::vector<cuda::GpuFeature> features,
                                                           OptimizerKind optimizer,
                                                           const Turn& turn) {
  if (features_ && features_->given == features) {
    if (turn.capturing && std::ranges::count(features_of_graphs_, features_) == 0)
      features_of_graphs_.push_back(features_);
    return features_;
  }
  cuda::FeatureTable table(features, optimizer);
  StreamMemory memory(UploadTable(device_, std::as_bytes(std::span(table.on_host))));
  table.on_device = memory.as<cuda::GpuFeature>();
  auto uploaded = std::make_shared<const UploadedFeatures>(std::move(features), std::move(table),
                                                           std::move(memory));
  // A captured upload happens only when its graph is replayed.
  if (!turn.capturing) features_ = uploaded;
  return uploaded;
}

template <class T>
void GpuContext::Set(T* on_device, const T& value, const char* what) {
  RefuseCapture(device_, what);
  Queue([&](const Turn& turn) {
    cuda::Write(on_device, std::as_bytes(std::span(&value, 1)), turn.handle);
  });
}

void GpuContext::SetSteps(int64_t steps) { Set(&progress()->steps, steps, "a TBE's set_steps"); }

void GpuContext::SetLearningRate(float learning_rate) {
  Set(&progress()->learning_rate, learning_rate,
      "a TBE's set_learning_rate; call it between replays");
}

GpuContext::State GpuContext::Download(const char* what) {
  FollowAll(what);
  const c10::DeviceGuard guard(device_);
  const c10::Stream stream = CurrentStream(device_);
  State state{};
  cuda::EngineCopy(&state, state_.as<State>(), sizeof state, NativeHandle(stream));
  stream.synchronize();
  return state;
}

std::optional<int64_t> GpuContext::StepsIfUnknown() {
  if (!captured_ && !skips_steps_) return std::nullopt;
  return Download("a TBE's steps, which waits for the GPU").progress.steps;
}

volatile cuda::FirstFault& GpuContext::first_fault() const {
  return *static_cast<cuda::FirstFault*>(first_fault_.mutable_data_ptr());
}

cuda::Faults GpuContext::faults(bool of_ids, bool of_offsets) const {
  return {&state_.as<State>()->faults,
          static_cast<cuda::FirstFault*>(first_fault_.mutable_data_ptr()), of_ids, of_offsets};
}

bool GpuContext::SawFault() const { return first_fault().seen != 0; }

BoundsErrors GpuContext::TakeFaults(const TbeConfig& config) {
  constexpr char kWhat[] = "a TBE's bad_inputs, which waits for the GPU";
  const auto count = static_cast<int64_t>(Download(kWhat).faults);
  if (count == 0) return {};
  BoundsErrors errors;
  if (const int64_t table = first_fault().table; table >= 0) {
    int64_t id = first_fault().id;
    ReplaceBadIds(config, table, kPrunedId, {&id, 1}, errors);
  } else {
    errors.first = "offsets must rise from 0 to the number of indices, but do not";
  }
  errors.count = count;
  first_fault().seen = 0;
  Set(&state_.as<State>()->faults, 0ULL, kWhat);
  return errors;
}

}  // namespace recperf::internal
