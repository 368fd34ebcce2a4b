// CUB's stable radix sort. It has a file of its own because only nvcc can compile it.

#pragma once

#include <cstdint>

#include "kernels/cuda/runtime.h"

namespace recperf::kernels::cuda {

// Keys are uint32_t, or uint64_t if they have over 32 bits.
struct Pairs {
  void* keys;
  int32_t* values;
};

int64_t SortBytes(int32_t count, int key_bits);
void Sort(Pairs from, Pairs to, int32_t count, int key_bits, void* space, int64_t bytes,
          Stream stream);

}  // namespace recperf::kernels::cuda
