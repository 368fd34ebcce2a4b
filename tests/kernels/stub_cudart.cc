// The model of fake_gpus.h as the CUDA runtime. It is linked ahead of the real one, which is then
// not used. It also serves nvcc's object of the sort, so CUB's own host code decides what is
// queued.

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "tests/kernels/fake_gpus.h"

using namespace recperf::test::fake;

namespace {

std::map<const void*, std::string>& KernelNames() {
  static auto* names = new std::map<const void*, std::string>;
  return *names;
}

thread_local cudaLaunchConfig_t next_launch;

// What one of CUB's kernels does to the pairs: a stable sort by some bits of the keys.
struct SortPass {
  const std::byte* keys_in;
  std::byte* keys_out;
  const int32_t* values_in;
  int32_t* values_out;
  int32_t count;
  int first_bit;
  int bits;
  size_t key_bytes;

  void operator()() const {
    std::vector<uint64_t> digits(count);
    for (int32_t i = 0; i < count; ++i) {
      std::memcpy(&digits[i], keys_in + i * key_bytes, key_bytes);
      digits[i] = digits[i] >> first_bit << (64 - bits);
    }
    std::vector<int32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int32_t i) { return digits[i]; });
    for (int32_t i = 0; i < count; ++i) {
      std::memcpy(keys_out + i * key_bytes, keys_in + order[i] * key_bytes, key_bytes);
      values_out[i] = values_in[order[i]];
    }
  }
};

cudaError_t LaunchOfCub(const void* kernel, void** arguments, cudaStream_t stream) {
  const std::string& name = KernelNames().at(kernel);
  const auto take = [arguments](int i, auto& value) {
    std::memcpy(static_cast<void*>(&value), arguments[i], sizeof value);  // NOLINT: pointers too
  };
  const bool whole = name.find("SingleTileKernel") != std::string::npos;
  if (!whole && name.find("OnesweepKernel") == std::string::npos) {
    EXPECT_TRUE(name.find("HistogramKernel") != std::string::npos ||
                name.find("ExclusiveSumKernel") != std::string::npos)
        << name;
    Launch(name, {}, stream, [] {});
    return cudaSuccess;
  }
  SortPass pass{.key_bytes = name.find("policy_hubIm") == std::string::npos ? 4UL : 8UL};
  take(whole ? 0 : 5, pass.keys_in);
  take(whole ? 1 : 4, pass.keys_out);
  take(whole ? 2 : 7, pass.values_in);
  take(whole ? 3 : 6, pass.values_out);
  take(whole ? 4 : 8, pass.count);
  take(whole ? 5 : 9, pass.first_bit);
  take(whole ? 6 : 10, pass.bits);
  const void* words[] = {pass.keys_in, pass.keys_out, pass.values_in, pass.values_out};
  Launch(name, words, stream, pass);
  return cudaSuccess;
}

Event& EventOf(cudaEvent_t event) { return *reinterpret_cast<Event*>(event); }

}  // namespace

// NOLINTBEGIN: these names and parameters belong to CUDA.
extern "C" {

void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}
void __cudaRegisterFunction(void**, const char* kernel, char* name) {
  KernelNames()[kernel] = name;
}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  next_launch = {grid, block, shared, stream};
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  *grid = next_launch.gridDim;
  *block = next_launch.blockDim;
  *shared = next_launch.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = next_launch.stream;
  return cudaSuccess;
}
cudaError_t __cudaGetKernel(cudaKernel_t* handle, const void* kernel) {
  *handle = static_cast<cudaKernel_t>(const_cast<void*>(kernel));
  return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3, dim3, void** arguments, size_t,
                               cudaStream_t stream) {
  return LaunchOfCub(kernel, arguments, stream);
}

}  // extern "C"

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                void** arguments) {
  return LaunchOfCub(kernel, arguments, config->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {.ptxVersion = 90, .binaryVersion = 90};
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   size_t, unsigned) {
  *blocks = 2;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "an error of the model"; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kGpus;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = Current().gpu;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  SetGpu(gpu);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {.name = "a model of a GPU"};
  return cudaSuccess;
}

// A small GPU, so that short tests fill it.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrL2CacheSize ? 1024 : 1;
  return attribute == cudaDevAttrL2CacheSize || attribute == cudaDevAttrMultiProcessorCount
             ? cudaSuccess
             : cudaErrorNotSupported;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = size_t{1} << 30;
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int from, int to) {
  *can = ArePeers(from, to) ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** block, size_t bytes) {
  *block = Allocate(bytes, Current().gpu);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** block, size_t bytes) {
  *block = Allocate(bytes, kPinned);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* block) { return cudaFree(block); }

cudaError_t cudaFree(void* block) {
  cudaDeviceSynchronize();
  if (block != nullptr) Free(block);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  Memcpy(dst, src, bytes, QueueOf(stream));
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dst_pitch, const void* src, size_t src_pitch,
                              size_t width, size_t height, cudaMemcpyKind, cudaStream_t stream) {
  if (width > dst_pitch || width > src_pitch) return cudaErrorInvalidPitchValue;
  for (size_t row = 0; row < height; ++row) {
    Memcpy(static_cast<std::byte*>(dst) + row * dst_pitch,
           static_cast<const std::byte*>(src) + row * src_pitch, width, QueueOf(stream));
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* dst, int value, size_t bytes, cudaStream_t stream) {
  Note(Call::kFill, &QueueOf(stream));
  QueueOf(stream).Push([=] { std::memset(dst, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  QueueOf(stream).Push([=] { function(data); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  const auto lock = Lock();
  *stream = reinterpret_cast<cudaStream_t>(&Queues().emplace_back(Current().gpu));
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  QueueOf(stream).Synchronize(QueueOf(stream).end());
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const auto lock = Lock();
  for (Queue& queue : Queues()) {
    if (queue.gpu == Current().gpu && !queue.pending.empty()) queue.Synchronize(queue.end());
  }
  return cudaStreamSynchronize(nullptr);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = reinterpret_cast<cudaEvent_t>(new Event);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete &EventOf(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  EventOf(event).Record(QueueOf(stream), /*timed=*/true);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  EventOf(event).Block(QueueOf(stream));
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  *milliseconds = EventOf(stop).MillisecondsSince(EventOf(start));
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const auto lock = Lock();
  *status = QueueOf(stream).capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  BeginCapture(QueueOf(stream));
  return cudaSuccess;
}

// A graph and its executable form are one object, which lives as long as the second.
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = reinterpret_cast<cudaGraph_t>(EndCapture(QueueOf(stream)).release());
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  *executable = reinterpret_cast<cudaGraphExec_t>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t) { return cudaSuccess; }

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  QueueOf(stream).Push([graph = *reinterpret_cast<const Graph*>(executable)] {
    for (const auto& work : graph.work) work();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete reinterpret_cast<Graph*>(executable);
  return cudaSuccess;
}
// NOLINTEND
