// The fused sum kernel. Its table is the list of input pointers.

#include "kernels/cuda/sum.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/table.cuh"

namespace recperf::kernels::cuda {
namespace {

constexpr int kSumThreads = 256;

// For booleans the conversion back to Wide turns addition into logical or.
template <class T, class Wide, int kCount>
__device__ __forceinline__ void SumPack(const T* const* inputs, int64_t num_inputs, T* out,
                                        int64_t first) {
  const auto load = [&](int64_t k) {
    return Unpack<T, kCount>(
        *reinterpret_cast<const BitsOfSize<sizeof(T) * kCount>*>(inputs[k] + first));
  };
  Wide sums[kCount];
  Pack<T, kCount> pack = load(0);
  RECPERF_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i] = static_cast<Wide>(pack.values[i]);
  for (int64_t k = 1; k < num_inputs; ++k) {
    pack = load(k);
    RECPERF_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums[i] = static_cast<Wide>(sums[i] + static_cast<Wide>(pack.values[i]));
    }
  }
  RECPERF_UNROLL
  for (int i = 0; i < kCount; ++i) pack.values[i] = static_cast<T>(sums[i]);
  Store(out + first, pack);
}

// A thread sums 16 bytes if every array is `aligned` to that, else one element.
template <class T, class Wide, class TableForm>
__global__ void __launch_bounds__(kSumThreads)
    FusedSum(const __grid_constant__ TableForm table, int64_t num_inputs, T* out, int64_t size,
             bool aligned) {
  constexpr int kCount = 16 / sizeof(T);
  const auto* inputs = reinterpret_cast<const T* const*>(table.data());
  const int64_t thread = ThreadNumber();
  const int64_t packs = aligned ? size / kCount : 0;
  if (thread < packs) {
    SumPack<T, Wide, kCount>(inputs, num_inputs, out, thread * kCount);
  } else if (const int64_t i = packs * kCount + thread - packs; i < size) {
    SumPack<T, Wide, 1>(inputs, num_inputs, out, i);
  }
}

}  // namespace

void Sum(const SumArgs& args, int64_t size, const Table& table, Stream stream) {
  auto addresses = reinterpret_cast<uintptr_t>(args.out);
  for (int64_t k = 0; k < args.num_inputs; ++k) {
    addresses |= reinterpret_cast<uintptr_t>(args.inputs[k]);
  }
  const bool aligned = addresses % 16 == 0;
  const auto as = [&]<class T, class Wide>(T, Wide) {
    const int64_t count = aligned ? 16 / sizeof(T) : 1;
    const Grid grid{CeilDiv(size / count + size % count, kSumThreads), kSumThreads};
    WithTable(table, [&]<class Form>(const Form& form) {
      Launch("launching the fused sum", FusedSum<T, Wide, Form>, grid, stream, form,
             args.num_inputs, static_cast<T*>(args.out), size, aligned);
    });
  };
  switch (args.type) {
    case SumType::kBool:
      return as(bool{}, bool{});
    case SumType::kInt8:
      return as(uint8_t{}, uint32_t{});
    case SumType::kInt16:
      return as(uint16_t{}, uint32_t{});
    case SumType::kInt32:
      return as(uint32_t{}, uint32_t{});
    case SumType::kInt64:
      return as(uint64_t{}, uint64_t{});
    case SumType::kHalf:
      return as(__half{}, float{});
    case SumType::kBfloat16:
      return as(__nv_bfloat16{}, float{});
    case SumType::kFloat:
      return as(float{}, float{});
    case SumType::kDouble:
      return as(double{}, double{});
  }
}

}  // namespace recperf::kernels::cuda
