// What the library is running on and has done, for result files.

#pragma once

#include <cstdint>
#include <string>

namespace recperf {

// The instruction set of the CPU kernels, such as "AVX2" or "AVX3" (AVX-512).
std::string SimdTarget();

// The model of a CUDA device. Throws if there is no such device.
std::string GpuName(int index);

// How many kernels the calling thread has launched. One spread over threads counts once. On a GPU,
// the copies and fills that the library queues itself count too.
int64_t LaunchCount();

namespace internal {
// For the CPU.
void CountLaunches(int64_t count);
}  // namespace internal

}  // namespace recperf
