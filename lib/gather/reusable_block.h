// glibc's posix_memalign, which libtorch uses, asks for a little more than it keeps. So a block
// that was just freed is too small for the same request, and a loop takes turns between two blocks,
// with twice the memory to keep in cache. Plain malloc hands the same one out again.

#pragma once

#include <c10/core/Storage.h>

#include <cstdint>

namespace recperf {

// Uninitialised CPU memory on a 64-byte boundary, which cannot be resized. libtorch's profiler sees
// it. Empty if the program has replaced libtorch's allocator, or if there is no memory.
c10::Storage ReusableBlock(int64_t bytes);

}  // namespace recperf
