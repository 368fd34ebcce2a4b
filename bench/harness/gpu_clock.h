// The two ways in which gpu_row.h times work.

#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <functional>
#include <optional>
#include <vector>

namespace recperf::bench {

class GpuClock {
 public:
  GpuClock(int gpu, const std::vector<int>& other_gpus);

  // Leaves nothing of earlier work in the GPUs' L2 caches, and waits.
  void FlushCaches() const;
  // Seconds on the GPU, after a flush. Nothing if the work waited for the held stream.
  std::optional<double> Sample(bool hold, const std::function<void()>& work);
  // Seconds on the host, from idle GPUs until they are idle again.
  double WallSeconds(const std::function<void()>& work) const;

 private:
  void Wait() const;

  const c10::Device device_;
  std::vector<at::Tensor> flushes_;
  // libtorch's default flag turns timing off.
  c10::Event start_{at::kCUDA, c10::EventFlag::BACKEND_DEFAULT};
  c10::Event stop_{at::kCUDA, c10::EventFlag::BACKEND_DEFAULT};
};

}  // namespace recperf::bench
