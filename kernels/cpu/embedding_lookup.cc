#include "kernels/cpu/embedding_lookup.h"

#include <algorithm>
#include <cassert>

#include "kernels/row_rules.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/embedding_lookup.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/embedding_strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace recperf::kernels::cpu::HWY_NAMESPACE {
namespace {

// The structs come by value, so that stores cannot alias them. Whatever is the same for all rows is
// a template parameter: the fewer instructions a row takes, the more misses the processor overlaps.
template <class T, Into kCache, bool kWeighted>
void Pool(const Bags bags, const Feature feature, float* output, int64_t begin, int64_t end) {
  constexpr int64_t kBytes = sizeof(T);
  // Half the registers. A row in one strip is fetched in one visit to its page of memory.
  constexpr int kWidest = HWY_TARGET <= HWY_AVX3 ? 16 : 8;
  const Floats d;
  const int64_t dim = feature.table.dim;
  const int64_t last = bags.offsets[end];
  const int64_t distance = PrefetchDistance(dim * kBytes, kCache == Into::kL1 ? 12288 : 8192);
  for (int64_t i = bags.offsets[begin]; i < std::min(last, bags.offsets[begin] + distance); ++i) {
    PrefetchBytes<kCache>(feature.table.weights.At(bags.rows[i]), dim * kBytes);
  }

  for (int64_t bag = begin; bag < end; ++bag) {
    const int64_t first = bags.offsets[bag];
    const int64_t stop = bags.offsets[bag + 1];
    float* out = output + feature.OutputOf(bag);
    const bool divide = feature.mean && stop > first;
    const Vector length = hn::Set(d, static_cast<float>(stop - first));
    ForEachStrip<kWidest>(
        dim, [&]<int kVectors, bool kPartial>(Strip<kVectors, kPartial>, int64_t column,
                                              int64_t count) HWY_ATTR {
          Vector sums[kVectors];
          HWY_UNROLL(16)
          for (Vector& sum : sums) sum = hn::Zero(d);
          Field strip = feature.table.weights;
          strip.data += column * kBytes;
          for (int64_t i = first; i < stop; ++i) {
            // Each strip fetches its own columns, which spreads the misses evenly over the work.
            if (HWY_LIKELY(i < last - distance))
              PrefetchBytes<kCache>(strip.At(bags.rows[i + distance]), kVectors * count * kBytes);
            if (HWY_UNLIKELY(bags.rows[i] < 0)) continue;
            assert(bags.rows[i] < feature.table.rows);
            const auto* row = reinterpret_cast<const T*>(strip.At(bags.rows[i]));
            HWY_UNROLL(16)
            for (int v = 0; v < kVectors; ++v) {
              const Vector values = Columns<kPartial>{v * kLanes, count}.Load(row);
              sums[v] = kWeighted ? hn::MulAdd(hn::Set(d, bags.sample_weights[i]), values, sums[v])
                                  : hn::Add(values, sums[v]);
            }
          }
          HWY_UNROLL(16)
          for (int v = 0; v < kVectors; ++v) {
            Columns<kPartial>{v * kLanes, count}.Store(divide ? hn::Div(sums[v], length) : sums[v],
                                                       out + column);
          }
        });
  }
}

template <class T>
float Dot(const T* row, const float* gradient, int64_t dim) {
  Vector sum = hn::Zero(Floats());
  ForEachVector(dim, [&](auto columns) HWY_ATTR {
    sum = hn::MulAdd(columns.Load(row), columns.Load(gradient), sum);
  });
  return hn::ReduceSum(Floats(), sum);
}

}  // namespace

void LookupRange(const Bags& bags, const Feature& feature, float* out, int64_t begin, int64_t end) {
  const bool weighted = bags.sample_weights != nullptr;
  WithElement(feature.table.weights.precision, [&]<class T>(T) HWY_ATTR {
    const auto pool = PrefetchesIntoL1()
                          ? (weighted ? Pool<T, Into::kL1, true> : Pool<T, Into::kL1, false>)
                          : (weighted ? Pool<T, Into::kL2, true> : Pool<T, Into::kL2, false>);
    pool(bags, feature, out, begin, end);
  });
}

void WeightGradientRange(const Bags& bags, const Feature& feature, const float* grad_output,
                         float max_gradient, float* out, int64_t begin, int64_t end) {
  const Field& weights = feature.table.weights;
  const int64_t dim = feature.table.dim;
  float gradient[kMaxDim];
  for (int64_t bag = begin; bag < end; ++bag) {
    const float* given = grad_output + feature.OutputOf(bag);
    for (int64_t c = 0; c < dim; ++c) gradient[c] = Clip(given[c], max_gradient);
    const int64_t first = bags.offsets[bag];
    const int64_t stop = bags.offsets[bag + 1];
    const float length = feature.mean ? static_cast<float>(stop - first) : 1;
    for (int64_t i = first; i < stop; ++i) {
      if (bags.rows[i] < 0) continue;
      WithElement(weights.precision, [&]<class T>(T) HWY_ATTR {
        out[i] = Dot(reinterpret_cast<const T*>(weights.At(bags.rows[i])), gradient, dim) / length;
      });
    }
  }
}

}  // namespace recperf::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace recperf::kernels::cpu {

HWY_EXPORT(LookupRange);
HWY_EXPORT(WeightGradientRange);

void Lookup(const Bags& bags, const Feature& feature, float* out, int64_t begin, int64_t end) {
  assert(0 <= begin && begin <= end && end <= feature.end_bag - feature.first_bag);
  HWY_DYNAMIC_DISPATCH(LookupRange)
  (bags, feature, out, feature.first_bag + begin, feature.first_bag + end);
}

void SampleWeightGradients(const Bags& bags, const Feature& feature, const float* grad_output,
                           float max_gradient, float* out, int64_t begin, int64_t end) {
  assert(0 <= begin && begin <= end && end <= feature.end_bag - feature.first_bag);
  assert(feature.table.dim <= kMaxDim);
  HWY_DYNAMIC_DISPATCH(WeightGradientRange)
  (bags, feature, grad_output, max_gradient, out, feature.first_bag + begin,
   feature.first_bag + end);
}

}  // namespace recperf::kernels::cpu
#endif
