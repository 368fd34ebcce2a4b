// What a TBE on a GPU keeps from call to call: the order of its work, whichever streams its callers
// use, and the state that its kernels own. The TBE's mutex guards it.

#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/cuda/embedding.h"
#include "lib/tbe/batch.h"
#include "lib/tbe/config.h"

namespace recperf::internal {

// A tensor that libtorch's allocator ties to the stream that was current when it was made.
class StreamMemory {
 public:
  StreamMemory() = default;
  explicit StreamMemory(at::Tensor tensor);
  StreamMemory(int64_t bytes, c10::Device gpu);

  template <class T>
  T* as() const {
    return tensor_.defined() ? static_cast<T*>(tensor_.mutable_data_ptr()) : nullptr;
  }
  // Once it is freed, it is not reused until that stream too has done its work.
  void UseOn(c10::Stream stream) const;

 private:
  at::Tensor tensor_;
  std::optional<c10::Stream> owner_;
};

struct UploadedFeatures {
  std::vector<kernels::cuda::GpuFeature> given;
  kernels::cuda::FeatureTable table;
  StreamMemory memory;
};

class GpuContext {
 public:
  // The caller's stream.
  struct Turn {
    c10::Stream stream;
    kernels::cuda::Stream handle;
    bool capturing;
  };

  explicit GpuContext(c10::Device device);

  c10::Device device() const { return device_; }

  // Calls work(turn) with the device current. What it queues follows the TBE's earlier work, and
  // precedes its later work. A graph's replays are ordered by their user.
  template <class Work>
  void Queue(const Work& work) {
    const c10::DeviceGuard guard(device_);
    const Turn turn = Follow();
    work(turn);
    Mark(turn);
  }
  // Puts the current stream after the TBE's earlier work.
  Turn Follow();
  // The same, but replays included, for a call that will wait. Throws under capture.
  void FollowAll(const char* what);
  // For before its memory is freed.
  void WaitUnlessCapturing() noexcept;
  // Follows all that has been queued so far. It is never recorded again while it is shared.
  std::shared_ptr<const c10::Event> last_work() const { return last_work_; }

  // For work beside the caller's stream, and two events to record and at once wait for.
  c10::Stream side() const { return side_; }
  c10::Event& fork() { return fork_; }
  c10::Event& join() { return join_; }

  // Uploads them, unless they equal the last ones.
  std::shared_ptr<const UploadedFeatures> Upload(std::vector<kernels::cuda::GpuFeature> features,
                                                 OptimizerKind optimizer, const Turn& turn);

  kernels::Progress* progress() const { return &state_.as<State>()->progress; }
  // These two do not wait. They throw under capture, where they would take effect at each replay.
  void SetSteps(int64_t steps);
  void SetLearningRate(float learning_rate);
  // From now on the host cannot count the steps: the GPU may skip one.
  void LetSkipSteps() { skips_steps_ = true; }
  // Waits for them, unless the host's count must be right.
  std::optional<int64_t> StepsIfUnknown();

  kernels::cuda::Faults faults(bool of_ids, bool of_offsets) const;
  // Whether a kernel that has run has noted one. It does not wait.
  bool SawFault() const;
  // Waits for those of all queued work, and forgets them.
  BoundsErrors TakeFaults(const TbeConfig& config);

 private:
  struct State {
    kernels::Progress progress;
    unsigned long long faults;
  };

  void Mark(const Turn& turn);
  template <class T>
  void Set(T* on_device, const T& value, const char* what);
  State Download(const char* what);
  volatile kernels::cuda::FirstFault& first_fault() const;

  const c10::Device device_;
  const c10::Stream side_;
  StreamMemory state_;
  at::Tensor first_fault_;  // pinned
  std::shared_ptr<c10::Event> last_work_;
  std::optional<c10::Stream> last_stream_;
  c10::Event fork_{at::kCUDA};
  c10::Event join_{at::kCUDA};
  std::shared_ptr<const UploadedFeatures> features_;
  std::vector<std::shared_ptr<const UploadedFeatures>> features_of_graphs_;
  bool captured_ = false;
  bool skips_steps_ = false;
};

}  // namespace recperf::internal
