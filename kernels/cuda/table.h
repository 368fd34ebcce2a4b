#pragma once

#include <cstddef>
#include <span>

#include "kernels/cuda/runtime.h"

namespace recperf::kernels::cuda {

// A table of this size adds nothing to the cost of its launch.
inline constexpr size_t kSmallTableBytes = 512;
// Parameters may total twice this, but then cost more than a copy of them would.
inline constexpr size_t kInlineTableBytes = 16 << 10;

// A kernel's list of work. It travels in the launch itself, unless the caller has copied it to the
// device and sets `on_device`. REQUIRES: the caller does so for one over kInlineTableBytes.
struct Table {
  std::span<const std::byte> on_host;
  const std::byte* on_device = nullptr;
};

// Copies through the parameters of one launch for each kInlineTableBytes. So it has read `bytes` on
// return, never waits, and can be captured. REQUIRES: both are aligned to 4 bytes, as is the size.
void Write(void* on_device, std::span<const std::byte> bytes, Stream stream);

}  // namespace recperf::kernels::cuda
