#pragma once

#include <cstdint>
#include <functional>

#include "lib/wrappers/box.h"

namespace recperf::internal {

// The most that a save or load holds of a tensor at once. It fits in a core's L2 cache, where it is
// hashed and copied.
inline constexpr int64_t kSlabBytes = 256 << 10;

// Covers `wanted` with slabs of `chunk`, in order. A slab is a box that is contiguous in the
// chunk's row-major bytes, starts `byte_offset` into them, and has at most kSlabBytes. Slabs hold
// more than is wanted only where skipping it would not skip whole blocks. REQUIRES: `wanted` is not
// empty and lies in `chunk`.
void ForEachSlab(const Box& chunk, const Box& wanted, int64_t element_bytes,
                 const std::function<void(const Box& slab, int64_t byte_offset)>& visit);

}  // namespace recperf::internal
