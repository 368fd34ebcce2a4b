// The stochastic rounding of row_rules.h, in every lane. Included once per SIMD target.

#if defined(RECPERF_EMBEDDING_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RECPERF_EMBEDDING_ROUNDING_INL_H
#undef RECPERF_EMBEDDING_ROUNDING_INL_H
#else
#define RECPERF_EMBEDDING_ROUNDING_INL_H
#endif

#include "kernels/cpu/embedding_strips-inl.h"
#include "kernels/row_rules.h"

HWY_BEFORE_NAMESPACE();
namespace recperf::kernels::cpu::HWY_NAMESPACE {

// Stores a row's vectors, from the first to the last, as RoundAtRandom rounds them.
class RandomRounder {
 public:
  HWY_INLINE RandomRounder(uint64_t key, uint32_t first_column)
      : next_(hn::Add(Set(static_cast<uint32_t>(key) + first_column * kColumnStep),
                      hn::Mul(hn::Iota(Words(), 0), Set(kColumnStep)))),
        upper_key_(Set(static_cast<uint32_t>(key >> 32))) {}

  template <bool kPartial>
  HWY_INLINE void Store(Columns<kPartial> columns, Vector values, hwy::bfloat16_t* row) {
    const hn::Rebind<uint16_t, Floats> d;
    const Word noisy = WithNoise(values, hn::Abs(values), 0xFFFF);
    columns.StoreRaw(hn::TruncateTo(d, hn::ShiftRight<16>(noisy)), d,
                     reinterpret_cast<uint16_t*>(row));
  }

  template <bool kPartial>
  HWY_INLINE void Store(Columns<kPartial> columns, Vector values, hwy::float16_t* row) {
    const Floats d;
    constexpr uint32_t kDropped = 0x1FFF;
    const Vector least_normal = hn::Set(d, 0x1p-14F);
    const Vector size = hn::Abs(values);
    const Vector lift = hn::IfThenElseZero(hn::Lt(size, least_normal), least_normal);
    const Word noisy = WithNoise(hn::Add(size, lift), size, kDropped);
    const Vector rounded = hn::Sub(hn::BitCast(d, hn::And(noisy, Set(~kDropped))), lift);
    columns.Store(hn::CopySignToAbs(rounded, values), row);
  }

 private:
  using Words = hn::RebindToUnsigned<Floats>;
  using Word = hn::Vec<Words>;

  static HWY_INLINE Word Set(uint32_t value) { return hn::Set(Words(), value); }

  // The bits of `values` plus the next ColumnHash, where `size` is finite.
  HWY_INLINE Word WithNoise(Vector values, Vector size, uint32_t dropped) {
    Word x = hn::Mul(hn::Xor(next_, hn::ShiftRight<16>(next_)), Set(kFirstColumnFactor));
    next_ = hn::Add(next_, Set(static_cast<uint32_t>(kLanes * kColumnStep)));
    x = hn::Xor(x, upper_key_);
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<13>(x)), Set(kSecondColumnFactor));
    const Word noise = hn::And(hn::Xor(x, hn::ShiftRight<16>(x)), Set(dropped));
    const auto finite = hn::RebindMask(Words(), hn::Lt(size, hn::Inf(Floats())));
    const Word bits = hn::BitCast(Words(), values);
    return hn::MaskedAddOr(bits, finite, bits, noise);
  }

  Word next_;
  const Word upper_key_;
};

}  // namespace recperf::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
