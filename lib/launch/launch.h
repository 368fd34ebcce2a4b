// Picks a device's copy or sum kernel. CPU work is spread over libtorch's threads and done
// on return; CUDA work is queued on libtorch's current stream of that device.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/copy_desc.h"
#include "kernels/sum_args.h"

namespace recperf::internal {

// What a GPU's copies of one unchanging list share. Use it from one thread at a time.
struct KeptTiles;
std::shared_ptr<KeptTiles> MakeKeptTiles();

// REQUIRES: `device` is the CPU or a CUDA device, and can address all the memory involved.
void LaunchCopy(c10::Device device, const kernels::CopyList& list, bool between_gpus = false,
                KeptTiles* kept = nullptr);
void LaunchSum(c10::Device device, const kernels::SumArgs& args, int64_t size);

// Whether the work on the device's current stream goes into a CUDA graph. Never so for the CPU.
bool IsCapturing(c10::Device device);
// Throws if it does, saying that `what` cannot be captured.
void RefuseCapture(c10::Device device, const char* what);

// Has read `bytes` on return, never waits, and can be captured. REQUIRES: `gpu` is current.
at::Tensor UploadTable(c10::Device gpu, std::span<const std::byte> bytes);

}  // namespace recperf::internal
