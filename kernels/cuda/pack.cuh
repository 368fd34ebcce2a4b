#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <tuple>

namespace recperf::kernels::cuda {

// Adjacent elements that one instruction loads or stores.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T values[kCount];
};

template <size_t kBytes>
inline constexpr size_t kLog2 = std::bit_width(kBytes) - 1;
template <size_t kBytes>
using BitsOfSize =
    std::tuple_element_t<kLog2<kBytes>, std::tuple<uint8_t, uint16_t, uint32_t, uint2, uint4>>;

// To global memory. nvcc turns a plain assignment of computed values into a store for each.
template <class T, int kCount>
__device__ __forceinline__ void Store(void* at, const Pack<T, kCount>& pack) {
  BitsOfSize<sizeof pack> bits;
  std::memcpy(&bits, &pack, sizeof bits);
  __stwb(static_cast<decltype(bits)*>(at), bits);
}

template <class T, int kCount>
__device__ __forceinline__ Pack<T, kCount> Unpack(BitsOfSize<sizeof(T) * kCount> bits) {
  Pack<T, kCount> pack;
  std::memcpy(static_cast<void*>(&pack), &bits, sizeof bits);
  return pack;
}

}  // namespace recperf::kernels::cuda
