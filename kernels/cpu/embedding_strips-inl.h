// How the embedding kernels load, store and prefetch rows. Included once per SIMD target.

#if defined(RECPERF_EMBEDDING_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RECPERF_EMBEDDING_STRIPS_INL_H
#undef RECPERF_EMBEDDING_STRIPS_INL_H
#else
#define RECPERF_EMBEDDING_STRIPS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/tbe_kinds.h"

HWY_BEFORE_NAMESPACE();
namespace recperf::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());
inline constexpr int64_t kLineBytes = 64;
inline constexpr int64_t kLineFloats = 16;

// Calls work(element) with a value of the precision's type.
template <class Work>
HWY_INLINE void WithElement(Precision precision, const Work& work) {
  switch (precision) {
    case Precision::kFloat32:
      return work(float());
    case Precision::kFloat16:
      return work(hwy::float16_t());
    case Precision::kBFloat16:
      return work(hwy::bfloat16_t());
  }
}

// Rows are read at random, so only prefetching keeps memory busy. This many rows ahead covers its
// latency.
HWY_INLINE int64_t PrefetchDistance(int64_t row_bytes, int64_t bytes_ahead = 8192) {
  return std::clamp<int64_t>(bytes_ahead / row_bytes, 4, 48);
}

// The values are the localities of __builtin_prefetch.
enum class Into { kL2 = 2, kL1 = 3 };

// On Zen, rows come faster with prefetches into L1.
HWY_INLINE bool PrefetchesIntoL1() { return __builtin_cpu_is("amd"); }

// L2 can have more misses outstanding than L1.
template <Into kCache = Into::kL2>
HWY_INLINE void PrefetchBytes(const void* start, int64_t bytes) {
  constexpr int kLocality = static_cast<int>(kCache);
  const auto* first = static_cast<const std::byte*>(start);
  HWY_UNROLL(16)
  for (int64_t i = 0; i < bytes; i += kLineBytes) __builtin_prefetch(first + i, 0, kLocality);
  if (bytes % kLineBytes != 0) __builtin_prefetch(first + bytes - 1, 0, kLocality);
}

// A row is handled in strips whose size is known when compiling, so that their sums stay in
// registers. A partial strip is one vector that is not full.
template <int kVectors, bool kPartial = false>
struct Strip {};

// Calls work(strip, first column, lanes per vector) for strips that cover a row.
template <int kWidest = 8, class Work>
HWY_INLINE void ForEachStrip(int64_t dim, const Work& work) {
  int64_t column = 0;
  const auto take = [&]<int kVectors>(Strip<kVectors> strip) HWY_ATTR {
    for (; dim - column >= kVectors * kLanes; column += kVectors * kLanes)
      work(strip, column, kLanes);
  };
  if constexpr (kWidest >= 16) take(Strip<16>());
  if constexpr (kWidest >= 8) take(Strip<8>());
  take(Strip<4>());
  take(Strip<2>());
  take(Strip<1>());
  if (column < dim) work(Strip<1, true>(), column, dim - column);
}

// Up to one vector of a row's columns. Lanes that a partial one lacks load as zero.
template <bool kPartial>
struct Columns {
  int64_t first;
  int64_t count;

  template <class T>
  HWY_INLINE Vector Load(const T* row) const {
    if constexpr (std::is_same_v<T, float>) {
      return LoadRaw(Floats(), row);
    } else {
      const auto bits =
          LoadRaw(hn::Rebind<uint16_t, Floats>(), reinterpret_cast<const uint16_t*>(row));
      return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<T, Floats>(), bits));
    }
  }

  // Rounds to nearest.
  template <class T>
  HWY_INLINE void Store(Vector values, T* row) const {
    if constexpr (std::is_same_v<T, float>) {
      StoreRaw(values, Floats(), row);
    } else {
      const hn::Rebind<uint16_t, Floats> d;
      StoreRaw(hn::BitCast(d, hn::DemoteTo(hn::Rebind<T, Floats>(), values)), d,
               reinterpret_cast<uint16_t*>(row));
    }
  }

  template <class D>
  HWY_INLINE hn::Vec<D> LoadRaw(D d, const hn::TFromD<D>* row) const {
    if constexpr (kPartial) {
      return hn::LoadN(d, row + first, count);
    } else {
      return hn::LoadU(d, row + first);
    }
  }

  template <class D>
  HWY_INLINE void StoreRaw(hn::Vec<D> values, D d, hn::TFromD<D>* row) const {
    if constexpr (kPartial) {
      hn::StoreN(values, d, row + first, count);
    } else {
      hn::StoreU(values, d, row + first);
    }
  }
};

// Calls work(columns) for vectors that cover a row.
template <class Work>
HWY_INLINE void ForEachVector(int64_t dim, const Work& work) {
  int64_t column = 0;
  HWY_UNROLL(2)
  for (; dim - column >= kLanes; column += kLanes) work(Columns<false>{column, kLanes});
  if (column < dim) work(Columns<true>{column, dim - column});
}

template <class From, class To>
HWY_INLINE void ConvertRow(const From* from, To* to, int64_t dim) {
  ForEachVector(dim, [&](auto columns) HWY_ATTR { columns.Store(columns.Load(from), to); });
}

}  // namespace recperf::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
