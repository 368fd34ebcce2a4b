#pragma once

#include <cstdint>

#include "kernels/copy_desc.h"

namespace recperf::kernels::cpu {

enum class StoreMode {
  kCached,
  // Long runs bypass the cache. Faster when the output is too large to stay there anyway.
  kStreaming,
  // The same, but one run after another, where kStreaming copies several in step.
  kStreamingInOrder,
};

// The faster of the two on this CPU.
StoreMode BestStreamingMode();

// Copies bytes [begin, end) of the list. Disjoint ranges may run on different threads.
// REQUIRES: no destination overlaps a source or another destination.
void Copy(const CopyList& list, StoreMode mode, int64_t begin, int64_t end);

}  // namespace recperf::kernels::cpu
