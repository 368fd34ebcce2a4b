#include "kernels/cuda/sort.h"

#ifndef __clang_analyzer__  // see cuda_for_clang_tidy.h
#include <cub/device/device_radix_sort.cuh>
#endif

namespace recperf::kernels::cuda {
namespace {

// With null `space`, it only sets `bytes`.
cudaError_t SortPairs(Pairs from, Pairs to, int32_t count, int key_bits, void* space, size_t& bytes,
                      Stream stream) {
  const auto as = [&]<class Key>(Key) {
    return cub::DeviceRadixSort::SortPairs(space, bytes, static_cast<const Key*>(from.keys),
                                           static_cast<Key*>(to.keys), from.values, to.values,
                                           count, 0, key_bits, static_cast<cudaStream_t>(stream));
  };
  return key_bits > 32 ? as(uint64_t{}) : as(uint32_t{});
}

}  // namespace

int64_t SortBytes(int32_t count, int key_bits) {
  size_t bytes = 0;
  Check(SortPairs({}, {}, count, key_bits, nullptr, bytes, nullptr), "sizing the sort");
  return static_cast<int64_t>(bytes);
}

void Sort(Pairs from, Pairs to, int32_t count, int key_bits, void* space, int64_t bytes,
          Stream stream) {
  // CUB does not say what it queues, so a test holds this to it. A sort that fits one block needs
  // no space and is one kernel. Others have two fills and two kernels, then one of each per byte.
  const int64_t operations = bytes <= 1 ? 1 : 4 + 2 * ((key_bits + 7) / 8);
  auto size = static_cast<size_t>(bytes);
  CheckQueued(SortPairs(from, to, count, key_bits, space, size, stream), "sorting ids by row",
              operations);
}

}  // namespace recperf::kernels::cuda
