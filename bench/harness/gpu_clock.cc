#include "bench/harness/gpu_clock.h"

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <future>
#include <utility>

#include "bench/harness/row.h"
#include "bench/harness/trial.h"
#include "lib/core/nvtx.h"
#include "lib/launch/cuda_stream.h"

namespace recperf::bench {
namespace {

void CheckCuda(cudaError_t status) { Require(status == cudaSuccess, cudaGetErrorString(status)); }

// Stops a stream until Release, or for half a second at most.
class StreamHold {
 public:
  explicit StreamHold(const c10::Stream& stream)
      : stream_(static_cast<cudaStream_t>(NativeHandle(stream))) {
    CheckCuda(cudaLaunchHostFunc(stream_, Wait, this));
  }
  // The driver's thread uses this object until the stream has passed it.
  ~StreamHold() {
    Release();
    cudaStreamSynchronize(stream_);
  }
  StreamHold(const StreamHold&) = delete;
  StreamHold& operator=(const StreamHold&) = delete;

  void Release() {
    if (!std::exchange(was_released_, true)) release_.set_value();
  }
  bool timed_out() const { return timed_out_; }

 private:
  static void Wait(void* self) {
    auto* hold = static_cast<StreamHold*>(self);
    hold->timed_out_ =
        hold->released_.wait_for(std::chrono::milliseconds(500)) == std::future_status::timeout;
  }

  cudaStream_t stream_;
  std::promise<void> release_;
  std::future<void> released_ = release_.get_future();
  bool was_released_ = false;
  std::atomic<bool> timed_out_ = false;
};

// Two rows, each of the cache's size.
at::Tensor FlushBuffer(int gpu) {
  int bytes = 0;
  CheckCuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrL2CacheSize, gpu));
  return at::zeros({2, bytes / 4}, at::dtype(at::kFloat).device(at::kCUDA, gpu));
}

}  // namespace

GpuClock::GpuClock(int gpu, const std::vector<int>& other_gpus)
    : device_(at::kCUDA, static_cast<c10::DeviceIndex>(gpu)), flushes_{FlushBuffer(gpu)} {
  for (const int other : other_gpus) flushes_.push_back(FlushBuffer(other));
}

void GpuClock::Wait() const {
  for (const at::Tensor& flush : flushes_) CurrentStream(flush.device()).synchronize();
}

void GpuClock::FlushCaches() const {
  RECPERF_RANGE("gpu/flush_l2");
  for (const at::Tensor& flush : flushes_) {
    flush[0].zero_();
    // The work would otherwise pay for writing those dirty lines back.
    flush[1].sum();
  }
  Wait();
}

std::optional<double> GpuClock::Sample(bool hold, const std::function<void()>& work) {
  const c10::DeviceGuard guard(device_);
  const c10::Stream stream = CurrentStream(device_);
  FlushCaches();
  RECPERF_RANGE("gpu/sample");
  std::optional<StreamHold> held;
  if (hold) held.emplace(stream);
  start_.record(stream);
  work();
  stop_.record(stream);
  if (held) held->Release();
  stream.synchronize();
  if (held && held->timed_out()) return std::nullopt;
  return start_.elapsedTime(stop_) / 1e3;
}

double GpuClock::WallSeconds(const std::function<void()>& work) const {
  const c10::DeviceGuard guard(device_);
  Wait();
  const double start = SteadySeconds();
  work();
  Wait();
  return SteadySeconds() - start;
}

}  // namespace recperf::bench
