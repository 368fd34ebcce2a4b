#include "lib/launch/runtime_info.h"

#include "kernels/cpu/simd.h"
#include "kernels/cuda/runtime.h"

namespace recperf {
namespace {

thread_local int64_t launches = 0;

}  // namespace

std::string SimdTarget() { return kernels::cpu::SimdTarget(); }

std::string GpuName(int index) { return kernels::cuda::GpuName(index); }

int64_t LaunchCount() { return launches + kernels::cuda::QueuedOperations(); }

void internal::CountLaunches(int64_t count) { launches += count; }

}  // namespace recperf
