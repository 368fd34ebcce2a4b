#pragma once

#include <cstdint>
#include <memory>

#include "lib/cache/slot_memory.h"

namespace recperf::internal {

class GpuContext;

// Cache slots on a GPU. Rows pass through pinned staging, moved by a kernel on a side stream, so
// that only the cache's worker ever waits for the GPU. REQUIRES: places are multiples of `unit`,
// and `gpu` outlives them.
std::unique_ptr<SlotMemory> GpuSlots(GpuContext& gpu, int64_t unit);

}  // namespace recperf::internal
