#include "bench/cuda/bare.h"

#include <cuda_fp16.h>

#include <algorithm>
#include <bit>

#include "kernels/cuda/launch.cuh"

namespace recperf::bench {
namespace {

using namespace kernels::cuda;
using kernels::CeilDiv;

constexpr int kLoadsInFlight = 8;

// 2^shift adjacent lanes share a row. Null `addresses` means that the rows follow `first`. `zero`
// is unknown to the compiler, which therefore keeps the loads and stores. Asking for only six
// blocks lets it keep all the loads in flight.
template <bool kRewrite>
__global__ void __launch_bounds__(kBlockThreads, 6 - kFewerBlocks)
    TouchRows(const int64_t* addresses, const uint4* first, int64_t count, int64_t units, int shift,
              uint32_t zero) {
  const int per_warp = kWarp >> shift;
  const int64_t start = WarpNumber() * per_warp * kLoadsInFlight + (Lane() >> shift);
  uint4* rows[kLoadsInFlight];
  RECPERF_UNROLL
  for (int k = 0; k < kLoadsInFlight; ++k) {
    const int64_t row = start + k * per_warp < count ? start + k * per_warp : count - 1;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    rows[k] = addresses != nullptr ? reinterpret_cast<uint4*>(addresses[row])
                                   : const_cast<uint4*>(first) + row * units;
  }
  RECPERF_NO_UNROLL
  for (int64_t unit = Lane() & ((1 << shift) - 1); unit < units; unit += 1 << shift) {
    uint4 values[kLoadsInFlight];
    RECPERF_UNROLL
    for (int k = 0; k < kLoadsInFlight; ++k) values[k] = __ldg(rows[k] + unit);
    uint32_t all = 0;
    RECPERF_UNROLL
    for (int k = 0; k < kLoadsInFlight; ++k) {
      const uint4 value = values[k];
      all ^= value.x ^ value.y ^ value.z ^ value.w;
      if (kRewrite && start + k * per_warp < count)
        rows[k][unit] = {value.x ^ zero, value.y, value.z, value.w};
    }
    if (!kRewrite && (all & zero) != 0) rows[0]->x = all;
  }
}

void Touch(const int64_t* addresses, const void* first, int64_t count, int64_t row_bytes,
           bool rewrite, Stream stream) {
  if (count == 0) return;
  const int64_t units = row_bytes / 16;
  const int shift = std::min<int>(std::bit_width(static_cast<uint64_t>(units - 1)), 5);
  Launch("launching a ceiling", rewrite ? TouchRows<true> : TouchRows<false>,
         WarpForEach(CeilDiv(count, (kWarp >> shift) * kLoadsInFlight)), stream, addresses,
         static_cast<const uint4*>(first), count, units, shift, 0U);
}

template <class T>
__global__ void WritePattern(T* data, int64_t count) {
  for (int64_t i = ThreadNumber(); i < count; i += GridThreads()) data[i] = T(PatternAt(i));
}

}  // namespace

void BareGather(const int64_t* addresses, int64_t count, int64_t row_bytes, bool rewrite,
                Stream stream) {
  Touch(addresses, nullptr, count, row_bytes, rewrite, stream);
}

void BareRead(const void* data, int64_t bytes, Stream stream) {
  constexpr int64_t kRowBytes = 16 * kWarp;
  Touch(nullptr, data, bytes / kRowBytes, kRowBytes, /*rewrite=*/false, stream);
}

void FillPattern(void* data, int64_t count, Precision precision, Stream stream) {
  const auto as = [&]<class T>(T) {
    Launch("launching a fill", WritePattern<T>, ThreadForEach(CeilDiv(count, 64)), stream,
           static_cast<T*>(data), count);
  };
  precision == Precision::kFloat32 ? as(float{}) : as(__half{});
}

}  // namespace recperf::bench
