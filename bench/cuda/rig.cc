#include "bench/cuda/rig.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "bench/cuda/bare.h"
#include "lib/core/version.h"

namespace recperf::bench {
namespace {

namespace cuda = kernels::cuda;

constexpr char kUsage[] =
    R"(Checks each of recperf's CUDA kernels against a plain loop, times it against a bare copy or
gather, and sweeps its tuning constants. It uses the first visible GPU.

  --filter TEXT   only the cases with this in their names, such as lookup/ or train/default
  --small         small sizes, which only show that everything runs
  --check         small sizes and no timing, for compute-sanitizer
  --version       print recperf's version

Exit codes: 0 passed, 1 a check failed, 2 bad usage or no GPU.

Example:
  kernel_bench --filter lookup/large_batch
)";

// Reading it takes longer than the host needs to queue any case's work.
int64_t FlushBytes() {
  int bytes = 0;
  cuda::Check(cudaDeviceGetAttribute(&bytes, cudaDevAttrL2CacheSize, 0), "cudaDeviceGetAttribute");
  return int64_t{8} * bytes;
}

int Refuse(const std::string& problem) {
  std::fprintf(stderr, "kernel_bench: %s\n", problem.c_str());
  return 2;
}

}  // namespace

GpuArray::GpuArray(int64_t bytes) : bytes_(bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw NoGpuMemory("the GPU has no room for " + std::to_string(bytes >> 20) + " MiB more");
  }
  cuda::Check(status, "cudaMalloc");
  memory_.reset(memory, cudaFree);
  cuda::Zero(memory, bytes, nullptr);
  cuda::SynchronizeDevice();
}

void GpuArray::Transfer(void* to, const void* from, int64_t bytes) {
  cuda::SynchronizeDevice();
  cuda::EngineCopy(to, from, bytes, nullptr);
  cuda::SynchronizeDevice();
}

std::shared_ptr<CUstream_st> NewStream(int priority) {
  cudaStream_t stream = nullptr;
  cuda::Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority),
              "cudaStreamCreateWithPriority");
  return {stream, cudaStreamDestroy};
}

std::shared_ptr<CUevent_st> NewEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  cuda::Check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
  return {event, cudaEventDestroy};
}

void Expect(bool same, const char* what) {
  if (!same) throw std::runtime_error(std::string(what) + " differs from a plain loop's");
}

Rig::Rig(int samples, bool small, std::string filter)
    : samples_(samples), small_(small), filter_(std::move(filter)), flush_(FlushBytes()) {}

void Rig::Run(const std::string& name, const Work& body) {
  if (name.find(filter_) == std::string::npos) return;
  std::printf("%s\n", name.c_str());
  ++cases_;
  try {
    body();
    cuda::SynchronizeDevice();
    std::printf("  ok\n");
  } catch (const NoGpuMemory& reason) {
    std::printf("  skipped: %s\n", reason.what());
  } catch (const std::exception& error) {
    std::printf("  FAILED: %s\n", error.what());
    ++failures_;
  }
  std::fflush(stdout);
}

double Rig::Microseconds(const Work& work) {
  work();  // loads the kernels
  std::vector<float> times(samples_);
  for (float& milliseconds : times) {
    // Only reading leaves no dirty lines, which the work would pay to write back.
    BareRead(flush_.data(), flush_.bytes(), stream());
    cuda::Check(cudaEventRecord(start_.get(), stream()), "cudaEventRecord");
    work();
    cuda::Check(cudaEventRecord(stop_.get(), stream()), "cudaEventRecord");
    cuda::SynchronizeDevice();
    cuda::Check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "timing");
  }
  std::ranges::sort(times);
  return 1e3 * times[times.size() / 2];
}

void Rig::TimeCeiling(const std::string& label, int64_t bytes, const Work& work) {
  if (samples_ == 0) return;
  ceiling_ = Microseconds(work);
  std::printf("  %-48s %9.1f us %7.0f GB/s\n", label.c_str(), ceiling_,
              static_cast<double>(bytes) / ceiling_ / 1e3);
}

void Rig::Time(const std::string& label, int64_t bytes, const Work& work) {
  if (samples_ == 0) return;
  const double time = Microseconds(work);
  std::printf("  %-48s %9.1f us", label.c_str(), time);
  if (bytes > 0) {
    std::printf(" %7.0f GB/s %5.0f%% of the ceiling", static_cast<double>(bytes) / time / 1e3,
                100 * ceiling_ / time);
  }
  std::printf("\n");
}

int KernelBench(const std::vector<std::string>& arguments) {
  int samples = 31;
  bool small = false;
  std::string filter;
  for (auto next = arguments.begin(); next != arguments.end(); ++next) {
    if (*next == "--help" || *next == "-h" || *next == "--version") {
      std::fputs(*next == "--version" ? "recperf " RECPERF_VERSION "\n" : kUsage, stdout);
      return 0;
    }
    if (*next == "--small" || *next == "--check") {
      small = true;
      samples = *next == "--check" ? 0 : std::min(samples, 1);
    } else if (next->starts_with("--filter=")) {
      filter = next->substr(next->find('=') + 1);
    } else if (*next == "--filter") {
      if (++next == arguments.end()) return Refuse("--filter needs a value");
      filter = *next;
    } else {
      return Refuse("unknown argument '" + *next + "'; see --help");
    }
  }
  int gpus = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&gpus); status != cudaSuccess || gpus == 0)
    return Refuse(std::string("there is no GPU to run on: ") + cudaGetErrorString(status));

  std::printf("%s, %d multiprocessors\n", cuda::GpuName(0).c_str(), cuda::Multiprocessors());
  Rig rig(samples, small, filter);
  RunEmbeddingCases(rig);
  RunGatherCases(rig);
  if (rig.cases() == 0) return Refuse("no case has '" + filter + "' in its name");
  std::printf("%d cases, %d failed\n", rig.cases(), rig.failures());
  return rig.failures() == 0 ? 0 : 1;
}

}  // namespace recperf::bench
