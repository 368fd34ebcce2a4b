// What the cases of kernel_bench share: GPU memory, a stream, a clock and a table of results.

#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/cuda/runtime.h"

namespace recperf::bench {

// Its case is skipped.
struct NoGpuMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Exactly as large as asked, so that compute-sanitizer sees an overrun. Zeros, once it is made.
class GpuArray {
 public:
  explicit GpuArray(int64_t bytes);
  template <class T>
  explicit GpuArray(const std::vector<T>& values) : GpuArray(values.size() * sizeof(T)) {
    Transfer(data(), values.data(), bytes_);
  }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  int64_t bytes() const { return bytes_; }

  // Waits for all of the GPU's work.
  template <class T>
  std::vector<T> Read(int64_t first, int64_t count) const {
    std::vector<T> values(count);
    Transfer(values.data(), data<T>() + first, count * sizeof(T));
    return values;
  }

 private:
  static void Transfer(void* to, const void* from, int64_t bytes);

  int64_t bytes_;
  std::shared_ptr<void> memory_;
};

std::shared_ptr<CUstream_st> NewStream(int priority = 0);
std::shared_ptr<CUevent_st> NewEvent(unsigned flags = cudaEventDefault);

// Throws, saying that `what` differs from a plain loop's.
void Expect(bool same, const char* what);

class Rig {
 public:
  using Work = std::function<void()>;

  // With no `samples`, cases are small, and are only checked.
  Rig(int samples, bool small, std::string filter);

  // Runs a case, if the filter is part of its name. `body` checks, and then times.
  void Run(const std::string& name, const Work& body);
  // Prints the median time of `work` from a cold L2 cache. Later lines of the case are compared
  // with it.
  void TimeCeiling(const std::string& label, int64_t bytes, const Work& work);
  // `bytes` of 0 leaves out the comparison, for a stage.
  void Time(const std::string& label, int64_t bytes, const Work& work);

  // `full`, or `small` if the cases are.
  int64_t Size(int64_t full, int64_t small) const { return small_ ? small : full; }
  cudaStream_t stream() const { return stream_.get(); }
  int cases() const { return cases_; }
  int failures() const { return failures_; }

 private:
  double Microseconds(const Work& work);

  const int samples_;
  const bool small_;
  const std::string filter_;
  const std::shared_ptr<CUstream_st> stream_ = NewStream();
  const std::shared_ptr<CUevent_st> start_ = NewEvent();
  const std::shared_ptr<CUevent_st> stop_ = NewEvent();
  const GpuArray flush_;
  double ceiling_ = 0;
  int cases_ = 0;
  int failures_ = 0;
};

void RunGatherCases(Rig& rig);
void RunEmbeddingCases(Rig& rig);

// The program, with its exit code.
int KernelBench(const std::vector<std::string>& arguments);

}  // namespace recperf::bench
