// What the copy planner hands to a device's copy kernel.
//
// A copy moves runs of `run_bytes` contiguous bytes. Zero or more outer dimensions repeat the run.
// All bytes of all copies are numbered in one sequence, so any [begin, end) of it is a unit of
// work.

#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>

#include "kernels/host_device.h"

namespace recperf::kernels {

struct CopyDim {
  int64_t size;
  int64_t src_stride;  // bytes
  int64_t dst_stride;  // bytes
  bool operator==(const CopyDim&) const = default;
};

struct CopyDesc {
  const std::byte* src;
  std::byte* dst;
  int64_t run_bytes;  // > 0
  int64_t end;        // bytes in this copy and in all before it
  int32_t first_dim;  // its outer dimensions in CopyList::dims, innermost first
  int32_t num_dims;
};

struct CopyList {
  const CopyDesc* descs;
  const CopyDim* dims;
  int64_t num_descs;
};

struct RunOffsets {
  int64_t src;
  int64_t dst;
};

// Index of the first entry whose `end` exceeds `position`.
template <class Entry>
RECPERF_HOST_DEVICE int64_t FindByEnd(const Entry* entries, int64_t count, int64_t position) {
  assert(count > 0 && entries[count - 1].end > position);
  int64_t low = 0;
  int64_t high = count - 1;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (entries[middle].end <= position) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

inline int64_t CopyBegin(const CopyList& list, int64_t index) {
  return index == 0 ? 0 : list.descs[index - 1].end;
}

// Where run number `run` starts, relative to the copy's two pointers.
inline RunOffsets LocateRun(const CopyDim* dims, int num_dims, int64_t run) {
  RunOffsets offsets{0, 0};
  for (int d = 0; d < num_dims; ++d) {
    const int64_t size = dims[d].size;
    const int64_t rest = run < size ? 0 : run / size;
    const int64_t index = run - rest * size;
    offsets.src += index * dims[d].src_stride;
    offsets.dst += index * dims[d].dst_stride;
    run = rest;
  }
  return offsets;
}

}  // namespace recperf::kernels
