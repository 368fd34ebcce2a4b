#include "bench/harness/libtorch.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <torch/version.h>

#include <thread>

#include "lib/core/huge_pages.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// Receives the allocators' reports, as libtorch's memory profiler would.
class AllocationCounter : public c10::MemoryReportingInfoBase {
 public:
  void reportMemoryUsage(void* /*address*/, int64_t bytes, size_t /*allocated*/,
                         size_t /*reserved*/, c10::Device /*device*/) override {
    if (bytes > 0 && std::this_thread::get_id() == thread_) ++count_;
  }
  bool memoryProfilingEnabled() const override { return true; }
  int64_t count() const { return count_; }

 private:
  const std::thread::id thread_ = std::this_thread::get_id();
  int64_t count_ = 0;
};

class HugePageAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr data = c10::GetDefaultCPUAllocator()->allocate(bytes);
    if (bytes >= kHugePageBytes) AdviseHugePages(data.get(), static_cast<int64_t>(bytes));
    return data;
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

void AllocatingHugePages(const std::function<void()>& work) {
  // Storages keep a pointer to their allocator.
  static HugePageAllocator allocator;
  const auto restore =
      c10::make_scope_exit([before = c10::GetCPUAllocator()] { c10::SetCPUAllocator(before); });
  c10::SetCPUAllocator(&allocator);
  work();
}

int64_t CountTensorAllocations(const std::function<void()>& work) {
  // The allocator logs a warning when a block from before the count is freed during it.
  const int log_level = std::exchange(FLAGS_caffe2_log_level, 2);
  const auto counter = std::make_shared<AllocationCounter>();
  {
    const c10::DebugInfoGuard guard(c10::DebugInfoKind::PROFILER_STATE, counter);
    work();
  }
  FLAGS_caffe2_log_level = log_level;
  return counter->count();
}

void ConfigureLibtorch(int64_t threads, uint64_t seed) {
  at::set_num_threads(static_cast<int>(threads));
  at::manual_seed(seed);
  at::parallel_for(0, threads, 1, [](int64_t thread, int64_t /*end*/) {
    if (thread > 0) NameThisThread(StrFormat("torch-{}", thread).c_str());
  });
}

std::string LibtorchVersion() { return TORCH_VERSION; }

std::string WhyGpuIsFull(const std::exception& error) {
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error) == nullptr) return "";
  // The rest of libtorch's message is about its allocator.
  const std::string message = MessageOf(error);
  return "does not fit in the GPU's memory: " + message.substr(0, message.find(". GPU "));
}

std::string WhyNoGpu(int index) {
  const int gpus = at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0;
  if (index < gpus) return "";
  if (gpus > 0) return StrFormat("there is no cuda:{}; libtorch sees {} GPU(s)", index, gpus);
  if (at::detail::getCUDAHooks().isBuilt()) return "libtorch sees no GPU";
  return "built without CUDA; use --config=cuda with a CUDA libtorch in LIBTORCH_ROOT";
}

std::string MessageOf(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
}

}  // namespace recperf::bench
