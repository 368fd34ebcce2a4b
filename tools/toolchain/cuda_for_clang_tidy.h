// What nvcc gives every .cu file. clang's own stand-in needs cuRAND, which is not installed.

#pragma once

// NOLINTBEGIN: these names belong to CUDA.
#define __CUDACC__
#define __CUDA_LIBDEVICE__
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__

#include <__clang_cuda_builtin_vars.h>
#include <cuda_runtime_api.h>

#include <cmath>

// The host versions of these types need no device library.
#undef __CUDACC__
#pragma clang force_cuda_host_device begin
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#pragma clang force_cuda_host_device end
#define __CUDACC__

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  return cudaSuccess;
}

__device__ float fmaf(float a, float b, float c);
__device__ float __uint_as_float(unsigned bits);
__device__ int __clz(int bits);
__device__ int __popc(unsigned bits);
__device__ int __any_sync(unsigned lanes, int predicate);
__device__ unsigned __ballot_sync(unsigned lanes, int predicate);
__device__ int __syncthreads_or(int predicate);
__device__ void __syncwarp();
__device__ void __threadfence_system();
template <class T>
__device__ T __ldg(const T* address);
template <class T>
__device__ T __ldca(const T* address);
template <class T>
__device__ void __stwb(T* address, T value);
template <class T>
__device__ T __shfl_sync(unsigned lanes, T value, int lane, int width = 32);
template <class T>
__device__ T __shfl_up_sync(unsigned lanes, T value, int distance);
template <class T>
__device__ T __shfl_xor_sync(unsigned lanes, T value, int mask);
template <class T>
__device__ T atomicAdd(T* address, T value);
template <class T>
__device__ T atomicOr(T* address, T value);

// CUB needs far more of the device library than this.
namespace cub::DeviceRadixSort {
template <class... Args>
cudaError_t SortPairs(void* space, size_t& bytes, Args... args);
}
// NOLINTEND
