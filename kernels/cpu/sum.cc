#include "kernels/cpu/sum.h"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sum.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace recperf::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// More inputs at once would overrun the hardware's prefetch streams. Between groups, the partial
// sums of one block wait in L1.
constexpr int64_t kGroup = 8;
constexpr int64_t kBlockBytes = 16384;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kPrefetchBytes = 512;

// `count` < Lanes(d) only if kPartial.
template <bool kPartial, class D, class T>
HWY_INLINE hn::Vec<D> LoadWide(D d, const T* from, size_t count) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return kPartial ? hn::LoadN(d, from, count) : hn::LoadU(d, from);
  } else {
    const hn::Rebind<uint16_t, D> bits;
    const auto narrow = LoadWide<kPartial>(bits, reinterpret_cast<const uint16_t*>(from), count);
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<T, D>(), narrow));
  }
}

// Highway's emulated half conversions, on targets without F16C, mishandle infinities and NaN.
template <bool kPartial, class D>
HWY_INLINE hn::Vec<D> LoadWide(D d, const hwy::float16_t* from, size_t count) {
  const hn::Rebind<uint16_t, D> bits;
  const auto narrow = LoadWide<kPartial>(bits, reinterpret_cast<const uint16_t*>(from), count);
  const auto wide = hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), narrow));
  if constexpr (HWY_TARGET <= HWY_AVX2) return wide;
  const hn::RebindToUnsigned<D> du;
  const auto raw = hn::PromoteTo(du, narrow);
  const auto exponent = hn::Set(du, 0x7C00);
  const auto special =
      hn::Or3(hn::ShiftLeft<16>(hn::And(raw, hn::Set(du, 0x8000))),
              hn::ShiftLeft<13>(hn::And(raw, hn::Set(du, 0x3FF))), hn::Set(du, 0x7F800000));
  return hn::IfThenElse(hn::RebindMask(d, hn::Eq(hn::And(raw, exponent), exponent)),
                        hn::BitCast(d, special), wide);
}

template <class T, class D>
HWY_INLINE auto Narrow(D /*d*/, hn::Vec<D> sum) {
  const hn::Rebind<uint16_t, D> bits;
  auto narrow = hn::BitCast(bits, hn::DemoteTo(hn::Rebind<T, D>(), sum));
  if constexpr (std::is_same_v<T, hwy::float16_t> && HWY_TARGET > HWY_AVX2) {
    constexpr float kRoundsToInfinity = 65520.0F;
    const D d;
    const auto sign = hn::And(narrow, hn::Set(bits, 0x8000));
    const auto huge =
        hn::DemoteMaskTo(bits, d, hn::Ge(hn::Abs(sum), hn::Set(d, kRoundsToInfinity)));
    narrow = hn::IfThenElse(huge, hn::Or(sign, hn::Set(bits, 0x7C00)), narrow);
    narrow =
        hn::IfThenElse(hn::DemoteMaskTo(bits, d, hn::IsNaN(sum)), hn::Set(bits, 0x7E00), narrow);
  }
  return narrow;
}

template <bool kPartial, class D, class T>
HWY_INLINE void StoreNarrow(D d, hn::Vec<D> sum, T* to, size_t count) {
  if constexpr (!std::is_same_v<T, hn::TFromD<D>>) {
    StoreNarrow<kPartial>(hn::Rebind<uint16_t, D>(), Narrow<T>(d, sum),
                          reinterpret_cast<uint16_t*>(to), count);
  } else if constexpr (kPartial) {
    hn::StoreN(sum, d, to, count);
  } else {
    hn::StoreU(sum, d, to);
  }
}

template <class T, class Wide>
struct Group {
  const T* inputs[kGroup];
  int64_t size;
  const Wide* carry_in;  // null for the first group
  Wide* carry_out;       // null for the last
  T* out;
};

// Several vectors at once share the loop over the inputs. Each has `count` lanes.
template <int kVectors, bool kPartial, bool kLogical, class T, class Wide>
HWY_INLINE void SumVectors(const Group<T, Wide>& group, int64_t i, size_t count) {
  const hn::ScalableTag<Wide> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto add = [](auto a, auto b) HWY_ATTR { return kLogical ? hn::Or(a, b) : hn::Add(a, b); };
  const auto load = [&](int64_t k, int v) HWY_ATTR {
    const T* from = group.inputs[k] + i + v * kLanes;
    if (v * kLanes * sizeof(T) % kLineBytes == 0)
      __builtin_prefetch(reinterpret_cast<const std::byte*>(from) + kPrefetchBytes);
    return LoadWide<kPartial>(d, from, count);
  };
  hn::Vec<decltype(d)> sums[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    sums[v] = load(0, v);
    if (group.carry_in != nullptr)
      sums[v] = add(hn::Load(d, group.carry_in + i + v * kLanes), sums[v]);
  }
  for (int64_t k = 1; k < group.size; ++k) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[v] = add(sums[v], load(k, v));
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    if (group.carry_out != nullptr) {
      hn::Store(sums[v], d, group.carry_out + i + v * kLanes);
    } else {
      StoreNarrow<kPartial>(d, sums[v], group.out + i + v * kLanes, count);
    }
  }
}

template <class T, class Wide = T, bool kLogical = false>
void SumAs(const SumArgs& args, int64_t begin, int64_t end) {
  constexpr int64_t kBlock = kBlockBytes / sizeof(Wide);
  const auto lanes = static_cast<int64_t>(hn::Lanes(hn::ScalableTag<Wide>()));
  HWY_ALIGN Wide carry[kBlock];
  for (int64_t block = begin; block < end; block += kBlock) {
    const int64_t size = std::min(kBlock, end - block);
    for (int64_t first = 0; first < args.num_inputs; first += kGroup) {
      Group<T, Wide> group;
      group.size = std::min(kGroup, args.num_inputs - first);
      for (int64_t k = 0; k < kGroup; ++k) {
        group.inputs[k] = static_cast<const T*>(args.inputs[first + k % group.size]) + block;
      }
      group.carry_in = first == 0 ? nullptr : carry;
      group.carry_out = first + kGroup >= args.num_inputs ? nullptr : carry;
      group.out = static_cast<T*>(args.out) + block;
      int64_t i = 0;
      for (; i + 4 * lanes <= size; i += 4 * lanes) SumVectors<4, false, kLogical>(group, i, lanes);
      for (; i + lanes <= size; i += lanes) SumVectors<1, false, kLogical>(group, i, lanes);
      if (i < size) SumVectors<1, true, kLogical>(group, i, size - i);
    }
  }
}

}  // namespace

void SumRange(const SumArgs& args, int64_t begin, int64_t end) {
  switch (args.type) {
    case SumType::kBool:
      return SumAs<uint8_t, uint8_t, true>(args, begin, end);
    case SumType::kInt8:
      return SumAs<uint8_t>(args, begin, end);
    case SumType::kInt16:
      return SumAs<uint16_t>(args, begin, end);
    case SumType::kInt32:
      return SumAs<uint32_t>(args, begin, end);
    case SumType::kInt64:
      return SumAs<uint64_t>(args, begin, end);
    case SumType::kHalf:
      return SumAs<hwy::float16_t, float>(args, begin, end);
    case SumType::kBfloat16:
      return SumAs<hwy::bfloat16_t, float>(args, begin, end);
    case SumType::kFloat:
      return SumAs<float>(args, begin, end);
    case SumType::kDouble:
      return SumAs<double>(args, begin, end);
  }
}

}  // namespace recperf::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace recperf::kernels::cpu {

HWY_EXPORT(SumRange);

void Sum(const SumArgs& args, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(SumRange)(args, begin, end);
}

}  // namespace recperf::kernels::cpu
#endif
