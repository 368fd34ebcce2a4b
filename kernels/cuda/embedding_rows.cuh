// What the embedding kernels have in common: how they find, check, read and write rows.

#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "kernels/cuda/embedding.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"

namespace recperf::kernels::cuda {

// Adjacent lanes that share a row, so that narrow rows leave none idle.
class LaneGroup {
 public:
  // The smallest with a lane for each of `packs`, or a whole warp.
  RECPERF_HOST_DEVICE static LaneGroup For(int64_t packs) {
    return LaneGroup(packs <= 4 ? 2 : packs <= 8 ? 3 : packs <= 16 ? 4 : 5);
  }

  RECPERF_HOST_DEVICE int size() const { return 1 << shift_; }
  RECPERF_HOST_DEVICE int per_warp() const { return kWarp >> shift_; }
  __device__ int lane() const { return Lane() & (size() - 1); }
  __device__ int in_warp() const { return Lane() >> shift_; }

  // The whole warp must call these three.
  template <class T>
  __device__ T From(int lane, T value) const {
    return __shfl_sync(kAllLanes, value, lane, size());
  }
  // Bit k is the predicate of the group's lane k.
  __device__ unsigned Ballot(bool predicate) const {
    return __ballot_sync(kAllLanes, predicate) >> (Lane() - lane()) & kAllLanes >> (kWarp - size());
  }
  // Every lane gets the same bits, which are also those of a larger group with zeros in the rest.
  __device__ float Sum(float value) const {
    RECPERF_UNROLL
    for (int mask = kWarp / 2; mask > 0; mask /= 2) {
      if (mask < size()) value += __shfl_xor_sync(kAllLanes, value, mask);
    }
    return value;
  }

 private:
  RECPERF_HOST_DEVICE explicit LaneGroup(int shift) : shift_(shift) {}

  int shift_;
};

// The first of `count` ranges whose end(range) is above `value`, or the last.
template <class End>
__device__ __forceinline__ int32_t RangeOf(int64_t value, int32_t count, const End& end) {
  int32_t low = 0;
  for (int32_t high = count - 1; low < high;) {
    const int32_t middle = low + (high - low) / 2;
    if (end(middle) > value) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// Entry `i` of the offsets, as a position that may be read up to.
__device__ __forceinline__ int32_t BoundAt(const Batch& batch, int64_t i) {
  const int64_t offset = batch.offsets[i];
  return offset < 0 ? 0 : offset > batch.num_ids ? batch.num_ids : static_cast<int32_t>(offset);
}

__device__ __forceinline__ bool IsBadOffset(const Batch& batch, int64_t i) {
  const int64_t offset = batch.offsets[i];
  return (i == 0 ? offset != 0 : offset < batch.offsets[i - 1]) ||
         (i == batch.num_bags && offset != batch.num_ids);
}

// `rows` may be 0.
__device__ __forceinline__ bool IsBadId(int64_t id, int64_t rows) {
  return id < kPrunedId || id >= rows;
}
__device__ __forceinline__ int64_t RowForBadId(int64_t rows) { return rows > 0 ? 0 : kPrunedId; }

__device__ __forceinline__ void Note(const Faults& faults, int64_t table, int64_t id,
                                     unsigned long long count = 1) {
  if (faults.count == nullptr || atomicAdd(faults.count, count) != 0) return;
  volatile FirstFault* first = faults.first;
  first->table = table;
  first->id = id;
  __threadfence_system();
  first->seen = 1;
}

template <class T, int kCount>
__device__ __forceinline__ void StoreAs(void* array, int64_t at, const float (&values)[kCount]) {
  // No instruction stores more than 16 bytes.
  constexpr int kAtOnce = kCount * sizeof(T) > 16 ? 16 / sizeof(T) : kCount;
  RECPERF_UNROLL
  for (int first = 0; first < kCount; first += kAtOnce) {
    Pack<T, kAtOnce> pack;
    RECPERF_UNROLL
    for (int c = 0; c < kAtOnce; ++c) pack.values[c] = static_cast<T>(values[first + c]);
    Store(static_cast<T*>(array) + at + first, pack);
  }
}

// Rounds to nearest. REQUIRES: element `at` is aligned to all the values' size, or to 16 bytes.
template <int kCount>
__device__ __forceinline__ void StoreAs(Precision precision, void* array, int64_t at,
                                        const float (&values)[kCount]) {
  switch (precision) {
    case Precision::kFloat32:
      return StoreAs<float>(array, at, values);
    case Precision::kFloat16:
      return StoreAs<__half>(array, at, values);
    case Precision::kBFloat16:
      return StoreAs<__nv_bfloat16>(array, at, values);
  }
}

// Loads are kept apart from conversions, which would wait for them inside the branch on precision.
__device__ __forceinline__ uint32_t LoadBits(const Field& field, int64_t row, int column) {
  return field.precision == Precision::kFloat32
             ? reinterpret_cast<const uint32_t*>(field.At(row))[column]
             : reinterpret_cast<const uint16_t*>(field.At(row))[column];
}

// A 16-bit value is in the low bits.
__device__ __forceinline__ float Widen(uint32_t bits, Precision precision) {
  if (precision == Precision::kFloat16)
    return __half2float(__ushort_as_half(static_cast<uint16_t>(bits)));
  return __uint_as_float(precision == Precision::kFloat32 ? bits : bits << 16);
}

__device__ __forceinline__ float LoadElement(const Field& field, int64_t row, int column) {
  return Widen(LoadBits(field, row, column), field.precision);
}

}  // namespace recperf::kernels::cuda
