#include "kernels/cpu/embedding_quantized.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/embedding_quantized.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/embedding_strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace recperf::kernels::cpu::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Floats>;

// Stores `value` as float16, and returns what that stands for.
float StoreHalf(float value, std::byte* to) {
  hwy::float16_t half{};
  ConvertRow(&value, &half, 1);
  ConvertRow(&half, &value, 1);
  std::memcpy(to, &half, sizeof half);
  return value;
}

// The scale in the even lanes, and the bias in the odd ones.
HWY_INLINE Vector ScaleAndBias(const std::byte* row) {
  using Halves = hn::Rebind<hwy::float16_t, Floats>;
  uint32_t both = 0;
  std::memcpy(&both, row, sizeof both);
  return hn::PromoteTo(Floats(),
                       hn::BitCast(Halves(), hn::Set(hn::Repartition<uint32_t, Halves>(), both)));
}

template <bool kPartial>
HWY_INLINE void StorePairs(Vector even, Vector odd, int64_t count, float* out) {
  if constexpr (kPartial) {
    float pairs[2 * kLanes];
    hn::StoreInterleaved2(even, odd, Floats(), pairs);
    std::copy_n(pairs, 2 * count, out);
  } else {
    hn::StoreInterleaved2(even, odd, Floats(), out);
  }
}

// As Pool in embedding_lookup.cc, but a strip's columns are bytes. The biases are summed on their
// own, and the two codes of a byte are put side by side only once for each bag.
template <bool kTwoCodes, Into kCache, bool kWeighted>
void Pool(const Bags bags, const Feature feature, float* output, int64_t begin, int64_t end) {
  const Floats d;
  const Field rows = feature.table.weights;
  const int64_t code_bytes = kTwoCodes ? feature.table.dim / 2 : feature.table.dim;
  const int64_t last = bags.offsets[end];
  const int64_t distance = PrefetchDistance(kScaleAndBiasBytes + code_bytes);
  for (int64_t i = bags.offsets[begin]; i < std::min(last, bags.offsets[begin] + distance); ++i) {
    PrefetchBytes<kCache>(rows.At(bags.rows[i]), kScaleAndBiasBytes + code_bytes);
  }

  for (int64_t bag = begin; bag < end; ++bag) {
    const int64_t first = bags.offsets[bag];
    const int64_t stop = bags.offsets[bag + 1];
    float* out = output + feature.OutputOf(bag);
    const bool divide = feature.mean && stop > first;
    const auto pool_strip = [&]<int kVectors, bool kPartial>(
                                Strip<kVectors, kPartial>, int64_t column, int64_t count) HWY_ATTR {
      Vector low[kVectors];
      Vector high[kVectors];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) low[v] = high[v] = hn::Zero(d);
      Vector headers = hn::Zero(d);
      for (int64_t i = first; i < stop; ++i) {
        if (HWY_LIKELY(i < last - distance)) {
          PrefetchBytes<kCache>(rows.At(bags.rows[i + distance]) + column,
                                kScaleAndBiasBytes + kVectors * count);
        }
        if (HWY_UNLIKELY(bags.rows[i] < 0)) continue;
        assert(bags.rows[i] < feature.table.rows);
        const std::byte* row = rows.At(bags.rows[i]);
        Vector header = ScaleAndBias(row);
        if constexpr (kWeighted) header = hn::Mul(header, hn::Set(d, bags.sample_weights[i]));
        headers = hn::Add(headers, header);
        const Vector scale = hn::DupEven(header);
        const auto* codes = reinterpret_cast<const uint8_t*>(row + kScaleAndBiasBytes + column);
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v) {
          auto bytes = hn::PromoteTo(Integers(), Columns<kPartial>{v * kLanes, count}.LoadRaw(
                                                     hn::Rebind<uint8_t, Floats>(), codes));
          if constexpr (kTwoCodes) {
            high[v] = hn::MulAdd(scale, hn::ConvertTo(d, hn::ShiftRight<4>(bytes)), high[v]);
            bytes = hn::And(bytes, hn::Set(Integers(), 0xF));
          }
          low[v] = hn::MulAdd(scale, hn::ConvertTo(d, bytes), low[v]);
        }
      }
      const auto finished = [&](Vector sum) HWY_ATTR {
        sum = hn::Add(sum, hn::DupOdd(headers));
        return divide ? hn::Div(sum, hn::Set(d, static_cast<float>(stop - first))) : sum;
      };
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (kTwoCodes) {
          StorePairs<kPartial>(finished(low[v]), finished(high[v]), count,
                               out + 2 * (column + v * kLanes));
        } else {
          Columns<kPartial>{v * kLanes, count}.Store(finished(low[v]), out + column);
        }
      }
    };
    // Two sums for each of eight vectors would not fit in 16 registers.
    constexpr int kWidest = kTwoCodes && HWY_TARGET > HWY_AVX3 ? 4 : 8;
    ForEachStrip<kWidest>(code_bytes, pool_strip);
  }
}

template <bool kTwoCodes>
void PoolWith(const Bags& bags, const Feature& feature, float* out, int64_t begin, int64_t end) {
  using enum Into;
  const bool weighted = bags.sample_weights != nullptr;
  const auto pool = PrefetchesIntoL1()
                        ? (weighted ? Pool<kTwoCodes, kL1, true> : Pool<kTwoCodes, kL1, false>)
                        : (weighted ? Pool<kTwoCodes, kL2, true> : Pool<kTwoCodes, kL2, false>);
  pool(bags, feature, out, begin, end);
}

}  // namespace

void WidenOne(const std::byte* row, Precision precision, int64_t dim, float* weights) {
  WithElement(precision, [&]<class T>(T) HWY_ATTR {
    ConvertRow(reinterpret_cast<const T*>(row), weights, dim);
  });
}

// FBGEMM rounds the scale and the bias after it has found 8-bit codes, but before 4-bit ones.
bool QuantizeOne(const float* weights, int64_t dim, QuantizedPrecision precision, std::byte* row) {
  float least = weights[0];
  float most = weights[0];
  bool finite = true;
  for (int64_t c = 0; c < dim; ++c) {
    least = std::min(least, weights[c]);
    most = std::max(most, weights[c]);
    finite &= std::isfinite(weights[c]);
  }
  const float bias = StoreHalf(least, row + 2);
  const bool int8 = precision == QuantizedPrecision::kInt8;
  float scale = StoreHalf(int8 ? (most - least) / 255 : (most - bias) / 15, row);
  if (!finite || !std::isfinite(bias) || !std::isfinite(scale)) return false;

  auto* codes = reinterpret_cast<uint8_t*>(row + kScaleAndBiasBytes);
  if (int8) {
    const float per_weight = 255 / (most - least + 1e-8F);
    for (int64_t c = 0; c < dim; ++c)
      codes[c] = static_cast<uint8_t>(std::rint((weights[c] - least) * per_weight));
    return true;
  }
  if (scale == 0) scale = StoreHalf(1, row);
  const auto code = [bias, per_weight = 1 / scale](float weight) HWY_ATTR {
    return static_cast<uint8_t>(std::clamp(std::rint((weight - bias) * per_weight), 0.0F, 15.0F));
  };
  for (int64_t c = 0; c < dim; c += 2) codes[c / 2] = code(weights[c]) | code(weights[c + 1]) << 4;
  return true;
}

void QuantizedRange(const Bags& bags, const Feature& feature, QuantizedPrecision precision,
                    float* out, int64_t begin, int64_t end) {
  switch (precision) {
    case QuantizedPrecision::kInt8:
      return PoolWith<false>(bags, feature, out, begin, end);
    case QuantizedPrecision::kInt4:
      return PoolWith<true>(bags, feature, out, begin, end);
  }
}

}  // namespace recperf::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace recperf::kernels::cpu {

HWY_EXPORT(WidenOne);
HWY_EXPORT(QuantizeOne);
HWY_EXPORT(QuantizedRange);

void WidenRow(const std::byte* row, Precision precision, int64_t dim, float* weights) {
  HWY_DYNAMIC_DISPATCH(WidenOne)(row, precision, dim, weights);
}

bool QuantizeRow(const float* weights, int64_t dim, QuantizedPrecision precision, std::byte* row) {
  return HWY_DYNAMIC_DISPATCH(QuantizeOne)(weights, dim, precision, row);
}

void QuantizedLookup(const Bags& bags, const Feature& feature, QuantizedPrecision precision,
                     float* out, int64_t begin, int64_t end) {
  assert(0 <= begin && begin <= end && end <= feature.end_bag - feature.first_bag);
  HWY_DYNAMIC_DISPATCH(QuantizedRange)
  (bags, feature, precision, out, feature.first_bag + begin, feature.first_bag + end);
}

}  // namespace recperf::kernels::cpu
#endif
