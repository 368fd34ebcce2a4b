#include "bench/harness/gpu_row.h"

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>
#include <optional>
#include <utility>

#include "bench/harness/pairing.h"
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

at::Tensor CacheSizedBuffer(int gpu) {
  int bytes = 0;
  CheckCuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrL2CacheSize, gpu));
  return at::empty({bytes}, at::dtype(at::kByte).device(at::kCUDA, gpu));
}

class GpuRow : public Row {
 public:
  GpuRow(std::unique_ptr<Row> row, int gpu, bool hold, const std::vector<int>& other_gpus)
      : row_(std::move(row)),
        device_(at::kCUDA, static_cast<c10::DeviceIndex>(gpu)),
        flushes_{CacheSizedBuffer(gpu)},
        // A profiler may serialise launches, which a held stream would deadlock.
        hold_(hold && std::getenv("NVTX_INJECTION64_PATH") == nullptr) {
    for (const int other : other_gpus) flushes_.push_back(CacheSizedBuffer(other));
  }

  RowInfo Info() const override {
    RowInfo info = row_->Info();
    info.ours += info.ours.empty() ? "" : ", ";
    info.ours += hold_ ? "cold L2, launch time left out" : "cold L2, launch time included";
    return info;
  }

  void Check() override {
    row_->Check();
    if (row_->Info().block > 0) {
      hold_ = false;
      return;
    }
    for (const Side side : SidesOf(row_->Info(), /*baselines=*/true)) {
      // Loading a kernel or growing the allocator waits for the GPU, so the first run is not held.
      row_->Prepare(side, 2);
      row_->Run(side, 1);
      if (!Sample(side, 1)) hold_ = false;
    }
  }

  Counters Count() override { return row_->Count(); }
  // On the host's clock, which suits the benchmarks that have defaults here: they drain their
  // blocks.
  std::optional<double> TimeDefaults(int64_t iterations) override {
    return row_->TimeDefaults(iterations);
  }
  void Prepare(Side side, int64_t iterations) override { row_->Prepare(side, iterations); }
  void Run(Side side, int64_t iterations) override { row_->Run(side, iterations); }

  double Time(Side side, int64_t iterations) override {
    if (row_->Info().block > 0) return *Sample(side, iterations);
    double seconds = 0;
    for (int64_t i = 0; i < iterations; ++i) {
      const std::optional<double> sample = Sample(side, 1);
      Require(sample.has_value(), "the work waited for a held stream; rerun with --gpu-hold=off");
      seconds += *sample;
    }
    return seconds;
  }

  Counters Report() override {
    Counters counters = row_->Report();
    for (const auto& [side, name] : {std::pair{Side::kOurs, "launch_seconds"},
                                     std::pair{Side::kBaseline, "baseline_launch_seconds"}}) {
      const Launches launches = std::exchange(launches_[static_cast<size_t>(side)], {});
      if (launches.count > 0) counters[name] = launches.seconds / launches.count;
    }
    return counters;
  }

 private:
  struct Launches {
    double seconds = 0;
    double count = 0;
  };

  // Seconds on the GPU, or nothing if the hold timed out.
  std::optional<double> Sample(Side side, int64_t iterations) {
    const c10::DeviceGuard guard(device_);
    const c10::Stream stream = CurrentStream(device_);
    {
      RECPERF_RANGE("gpu/flush_l2");
      for (const at::Tensor& flush : flushes_) flush.zero_();
      for (const at::Tensor& flush : flushes_) CurrentStream(flush.device()).synchronize();
    }
    RECPERF_RANGE("gpu/sample");
    std::optional<StreamHold> hold;
    if (hold_) hold.emplace(stream);
    start_.record(stream);
    Launches& launches = launches_[static_cast<size_t>(side)];
    launches.seconds += row_->Time(side, iterations);
    launches.count += static_cast<double>(iterations);
    stop_.record(stream);
    if (hold) hold->Release();
    stream.synchronize();
    if (hold && hold->timed_out()) return std::nullopt;
    return start_.elapsedTime(stop_) / 1e3;
  }

  const std::unique_ptr<Row> row_;
  const c10::Device device_;
  std::vector<at::Tensor> flushes_;
  bool hold_;
  // libtorch's default flag turns timing off.
  c10::Event start_{at::kCUDA, c10::EventFlag::BACKEND_DEFAULT};
  c10::Event stop_{at::kCUDA, c10::EventFlag::BACKEND_DEFAULT};
  std::array<Launches, 3> launches_;
};

}  // namespace

std::unique_ptr<Row> OnGpu(std::unique_ptr<Row> row, int gpu, bool hold,
                           const std::vector<int>& other_gpus) {
  return std::make_unique<GpuRow>(std::move(row), gpu, hold, other_gpus);
}

}  // namespace recperf::bench
