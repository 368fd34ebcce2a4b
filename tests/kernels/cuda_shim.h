// Lets a host compiler take a .cu file, launch code and all. Include it first. Its launches go to
// the model of fake_gpus.h.

#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/kernels/block_fibers.h"
#include "tests/kernels/fake_gpus.h"

// NOLINTBEGIN: the kernels need CUDA's own names.
#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#undef __shared__
#undef __forceinline__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define __forceinline__ inline
#define threadIdx ::recperf::test::grid_place.thread
#define blockIdx ::recperf::test::grid_place.block

// As macros, these two would rename the fields of a launch's config.
inline constexpr const auto& blockDim = recperf::test::grid_place.threads;
inline constexpr const auto& gridDim = recperf::test::grid_place.blocks;

// All shuffles here are of whole warps.
template <class T>
T __shfl_sync(unsigned /*lanes*/, T value, int lane, int width = 32) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  const unsigned from = threadIdx.x % 32 / width * width + (lane & (width - 1));
  std::memcpy(&value, &recperf::test::ShareInWarp(bits)[from], sizeof value);
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int mask) {
  return __shfl_sync(lanes, value, threadIdx.x % 32 ^ mask);
}
template <class T>
T __shfl_up_sync(unsigned lanes, T value, int distance) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(lanes, value, lane < distance ? lane : lane - distance);
}
inline unsigned __ballot_sync(unsigned /*lanes*/, bool predicate) {
  const uint64_t* votes =
      recperf::test::ShareInWarp(uint64_t{predicate} << threadIdx.x % 32).data();
  uint64_t all = 0;
  for (int lane = 0; lane < 32; ++lane) all |= votes[lane];
  return all;
}
inline int __any_sync(unsigned lanes, bool predicate) {
  return __ballot_sync(lanes, predicate) != 0;
}
inline void __syncwarp() { recperf::test::ShareInWarp(0); }
inline int __syncthreads_or(int predicate) { return recperf::test::AnyInBlock(predicate != 0); }
inline void __threadfence_system() {}

// A GPU faults on these where the host would not.
template <class T>
T __ldg(const T* address) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(T) != 0) std::abort();
  return *address;
}
template <class T>
T __ldca(const T* address) {
  return __ldg(address);
}
template <class T>
void __stwb(T* address, T value) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(T) != 0) std::abort();
  *address = value;
}
template <class T>
T atomicAdd(T* address, T value) {
  static_assert(std::is_integral_v<T>, "a float atomic would make results vary");
  return std::exchange(*address, *address + value);
}
template <class T>
T atomicOr(T* address, T value) {
  return std::exchange(*address, *address | value);
}
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __clz(unsigned bits) { return std::countl_zero(bits); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

// A launch copies its parameters, but not what they point to.
template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  const auto copies = std::make_shared<std::tuple<Parameters...>>(arguments...);
  std::vector<const void*> words;
  const auto add_words = [&](auto& parameter) {
#ifndef __clang__
    __builtin_clear_padding(&parameter);
#endif
    for (size_t at = 0; at + 8 <= sizeof parameter; at += 8)
      std::memcpy(&words.emplace_back(), reinterpret_cast<const char*>(&parameter) + at, 8);
  };
  std::apply([&](auto&... all) { (add_words(all), ...); }, *copies);
  if (config->gridDim.x == 0 || config->gridDim.x > INT32_MAX) return cudaErrorInvalidConfiguration;
  recperf::test::fake::LaunchGrid(__PRETTY_FUNCTION__, words, config->gridDim.x, config->blockDim.x,
                                  config->stream, [=] { std::apply(kernel, *copies); });
  return cudaSuccess;
}
// NOLINTEND
