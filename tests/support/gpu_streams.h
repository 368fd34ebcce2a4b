// Streams and graphs for the tests that run both on real GPUs and on the model of them.

#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

#include "lib/launch/cuda_stream.h"

namespace recperf::test {

inline c10::Stream NewStream(c10::Device gpu) {
  return c10::impl::VirtualGuardImpl(c10::kCUDA).getStreamFromGlobalPool(gpu);
}

inline cudaStream_t CurrentHandle(c10::Device gpu) {
  return static_cast<cudaStream_t>(NativeHandle(CurrentStream(gpu)));
}

// Keeps the current stream busy, so that work which fails to wait for it runs too early.
inline void Stall(c10::Device gpu) {
  const c10::DeviceGuard guard(gpu);
  const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); };
  ASSERT_EQ(cudaLaunchHostFunc(CurrentHandle(gpu), sleep, nullptr), cudaSuccess);
}

// libtorch's own class is not in a CPU build, and its allocator knows nothing of this one. So the
// work runs once first, on a stream that nothing else uses, whose cached blocks the graph then
// owns.
class CudaGraph {
 public:
  CudaGraph(c10::Device gpu, const std::function<void()>& warm_up,
            const std::function<void()>& work)
      : gpu_(gpu) {
    const c10::StreamGuard guard(NewStream(gpu));
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    warm_up();
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_EQ(cudaStreamBeginCapture(CurrentHandle(gpu), cudaStreamCaptureModeRelaxed),
              cudaSuccess);
    EXPECT_NO_THROW(work());
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(CurrentHandle(gpu), &graph), cudaSuccess);
    cudaGraphExec_t executable = nullptr;
    EXPECT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
    executable_.reset(executable, cudaGraphExecDestroy);
    cudaGraphDestroy(graph);
  }

  void Replay() const {
    const c10::DeviceGuard guard(gpu_);
    EXPECT_EQ(cudaGraphLaunch(executable_.get(), CurrentHandle(gpu_)), cudaSuccess);
  }

 private:
  c10::Device gpu_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

}  // namespace recperf::test
