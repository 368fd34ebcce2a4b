// All that the harness needs from libtorch, so that the rest of it compiles without.

#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace recperf::bench {

// Tensor storages that `work` allocates on the calling thread.
int64_t CountTensorAllocations(const std::function<void()>& work);

// Runs `work` as THP_MEM_ALLOC_ENABLE=1 would: libtorch's CPU allocations of 2 MiB or more ask for
// huge pages. libtorch reads that variable only once. REQUIRES: no other thread allocates tensors.
void AllocatingHugePages(const std::function<void()>& work);

// Sets the number of libtorch's threads and seeds its generator.
void ConfigureLibtorch(int64_t threads, uint64_t seed);

std::string LibtorchVersion();

// Why libtorch cannot use CUDA device `index`; empty if it can.
std::string WhyNoGpu(int index);

// Empty unless the error is that a GPU has run out of memory.
std::string WhyGpuIsFull(const std::exception& error);

// The message of an exception, without the backtrace that libtorch's carry.
std::string MessageOf(const std::exception& error);

}  // namespace recperf::bench
