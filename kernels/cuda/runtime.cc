#include "kernels/cuda/runtime.h"

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace recperf::kernels::cuda {
namespace {

thread_local int64_t queued = 0;

}  // namespace

void Check(int status, const char* what) {
  if (status == cudaSuccess) return;
  // CUB would otherwise report this error again, as that of its next launch.
  cudaGetLastError();
  throw std::runtime_error(std::string(what) +
                           " failed: " + cudaGetErrorString(static_cast<cudaError_t>(status)));
}

void CheckQueued(int status, const char* what, int64_t operations) {
  Check(status, what);
  queued += operations;
}

int64_t QueuedOperations() { return queued; }

std::string GpuName(int index) {
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  return properties.name;
}

int Multiprocessors() {
  int gpu = 0;
  int count = 0;
  Check(cudaGetDevice(&gpu), "cudaGetDevice");
  Check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, gpu),
        "cudaDeviceGetAttribute");
  return count;
}

bool CanAccessPeer(int from, int to) {
  int can = 0;
  Check(cudaDeviceCanAccessPeer(&can, from, to), "cudaDeviceCanAccessPeer");
  return can != 0;
}

bool IsCapturing(Stream stream) {
  // libtorch never captures its default stream, and asking about that one fails during a capture.
  if (stream == nullptr) return false;
  cudaStreamCaptureStatus status{};
  Check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

void SynchronizeDevice() { Check(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }

void EngineCopy(void* dst, const void* src, int64_t bytes, Stream stream) {
  CheckQueued(
      cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)),
      "cudaMemcpyAsync");
}

void Zero(void* dst, int64_t bytes, Stream stream) {
  CheckQueued(cudaMemsetAsync(dst, 0, bytes, static_cast<cudaStream_t>(stream)), "cudaMemsetAsync");
}

}  // namespace recperf::kernels::cuda
