// Picks a device's copy or sum kernel. CPU work is spread over libtorch's threads and done
// on return; CUDA work is queued on libtorch's current stream of that device.

#pragma once

#include <c10/core/Device.h>

#include <cstdint>

#include "kernels/copy_desc.h"
#include "kernels/sum_args.h"

namespace recperf::internal {

// REQUIRES: `device` is the CPU or a CUDA device, and can address all the memory involved.
void LaunchCopy(c10::Device device, const kernels::CopyList& list);
void LaunchSum(c10::Device device, const kernels::SumArgs& args, int64_t size);

}  // namespace recperf::internal
