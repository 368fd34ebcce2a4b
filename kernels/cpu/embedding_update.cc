#include "kernels/cpu/embedding_update.h"

#include <cassert>
#include <type_traits>
#include <vector>

#include "kernels/row_rules.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/embedding_update.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/embedding_rounding-inl.h"
#include "kernels/cpu/embedding_strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace recperf::kernels::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Into BestCache() { return PrefetchesIntoL1() ? Into::kL1 : Into::kL2; }

HWY_INLINE void PrefetchInto(Into cache, const void* start, int64_t bytes) {
  cache == Into::kL1 ? PrefetchBytes<Into::kL1>(start, bytes) : PrefetchBytes(start, bytes);
}

// Writes the sum of a row's gradients, and returns the sum of its squares.
HWY_INLINE float SumGradient(const RowUse* first, const RowUse* stop, const float* gradients,
                             const float* scales, int64_t dim, float* HWY_RESTRICT out) {
  const Floats d;
  // Two chains halve the wait for each other's results.
  Vector squares[2] = {hn::Zero(d), hn::Zero(d)};
  ForEachStrip(dim, [&]<int kVectors, bool kPartial>(Strip<kVectors, kPartial>, int64_t column,
                                                     int64_t count) HWY_ATTR {
    Vector sums[kVectors];
    HWY_UNROLL(8)
    for (Vector& sum : sums) sum = hn::Zero(d);
    for (const RowUse* use = first; use < stop; ++use) {
      const float* gradient = gradients + use->gradient * dim + column;
      const Vector scale = hn::Set(d, scales == nullptr ? 1 : scales[use->position]);
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(scale, Columns<kPartial>{v * kLanes, count}.Load(gradient), sums[v]);
    }
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      squares[v % 2] = hn::MulAdd(sums[v], sums[v], squares[v % 2]);
      hn::Store(sums[v], d, out + column + v * kLanes);
    }
  });
  return hn::ReduceSum(d, hn::Add(squares[0], squares[1]));
}

// Of a + factor * b.
float SumOfSquares(const float* a, float factor, const float* b, int64_t dim) {
  const Floats d;
  Vector squares = hn::Zero(d);
  ForEachVector(dim, [&](auto columns) HWY_ATTR {
    const Vector x = hn::MulAdd(hn::Set(d, factor), columns.Load(b), columns.Load(a));
    squares = hn::MulAdd(x, x, squares);
  });
  return hn::ReduceSum(d, squares);
}

HWY_INLINE Vector Average(Vector average, Vector value, float beta) {
  const Floats d;
  return hn::MulAdd(hn::Set(d, beta), average, hn::Mul(hn::Set(d, 1 - beta), value));
}

// AdaptiveRate, in every lane.
HWY_INLINE Vector AdaptiveRates(const Optimizer& optimizer, Vector squares) {
  const Floats d;
  const Vector divisor = hn::Add(hn::Sqrt(squares), hn::Set(d, optimizer.eps));
  return hn::IfThenZeroElse(hn::Eq(divisor, hn::Zero(d)),
                            hn::Div(hn::Set(d, optimizer.learning_rate), divisor));
}

// One field of one row at a time, as floats. A float32 field is worked on in place.
class FloatRow {
 public:
  FloatRow(const Field& field, int64_t width, uint32_t first_noise)
      : field_(field), width_(width), first_noise_(first_noise) {}

  HWY_INLINE float* Open(int64_t row) {
    if (field_.precision == Precision::kFloat32) return reinterpret_cast<float*>(field_.At(row));
    Widen(field_.At(row));
    return values_;
  }

  // `key` is null for rounding to nearest.
  HWY_INLINE void Close(int64_t row, const uint64_t* key) {
    if (field_.precision != Precision::kFloat32) Narrow(field_.At(row), key);
  }

  HWY_INLINE void Prefetch(int64_t row) const {
    PrefetchInto(cache_, field_.At(row), width_ * BytesOf(field_.precision));
  }

 private:
  void Widen(const std::byte* row) {
    WithElement(field_.precision, [&]<class T>(T) HWY_ATTR {
      ConvertRow(reinterpret_cast<const T*>(row), &values_[0], width_);
    });
  }

  void Narrow(std::byte* row, const uint64_t* key) {
    WithElement(field_.precision, [&]<class T>(T) HWY_ATTR {
      T* to = reinterpret_cast<T*>(row);
      if constexpr (!std::is_same_v<T, float>) {
        if (key == nullptr) return ConvertRow(&values_[0], to, width_);
        RandomRounder rounder(*key, first_noise_);
        ForEachVector(width_, [&](auto columns) HWY_ATTR {
          rounder.Store(columns, columns.Load(&values_[0]), to);
        });
      }
    });
  }

  HWY_ALIGN float values_[kMaxDim];
  const Field field_;
  const int64_t width_;
  const uint32_t first_noise_;
  const Into cache_ = BestCache();
};

// For any precision and optimizer.
class RowUpdater {
 public:
  static constexpr bool kUsesSquares = true;

  RowUpdater(const RowArray& table, const Optimizer& optimizer)
      : weights_(table.weights, table.dim, 0),
        momentum1_(table.momentum1, optimizer.kind == kRowwiseAdagrad ? 1 : table.dim,
                   kMomentum1Noise),
        momentum2_(table.momentum2, optimizer.kind == kAdam ? table.dim : 1, kMomentum2Noise),
        optimizer_(optimizer),
        dim_(table.dim) {}

  HWY_INLINE void Prefetch(int64_t row) const {
    weights_.Prefetch(row);
    if (optimizer_.kind != kSgd) momentum1_.Prefetch(row);
    if (IsAdam(optimizer_.kind)) momentum2_.Prefetch(row);
  }

  template <class Key>
  HWY_INLINE void Update(int64_t row, const float* gradient, float squares, const Key& key_of_row) {
    const uint64_t noise = optimizer_.stochastic_rounding ? key_of_row() : 0;
    const uint64_t* key = optimizer_.stochastic_rounding ? &noise : nullptr;
    float* w = weights_.Open(row);
    if (optimizer_.l2 != 0) squares = SumOfSquares(gradient, optimizer_.l2, w, dim_);
    const float mean_square = squares / static_cast<float>(dim_);
    if (IsAdam(optimizer_.kind)) {
      Adam(w, gradient, mean_square, momentum1_.Open(row), momentum2_.Open(row));
      momentum1_.Close(row, key);
      momentum2_.Close(row, key);
    } else if (optimizer_.kind == kAdagrad) {
      Adagrad(w, gradient, momentum1_.Open(row));
    } else {
      float none = 0;
      float& state = optimizer_.kind == kSgd ? none : *momentum1_.Open(row);
      Descend(w, gradient, StepOfRow(optimizer_, mean_square, state));
    }
    if (optimizer_.max_norm > 0) LimitNorm(w);
    weights_.Close(row, key);
  }

 private:
  using enum OptimizerKind;

  HWY_INLINE void Descend(float* w, const float* direction, RowStep step) const {
    const Vector keep = hn::Set(Floats(), step.keep);
    const Vector rate = hn::Set(Floats(), step.rate);
    ForEachVector(dim_, [=](auto columns) HWY_ATTR {
      columns.Store(hn::NegMulAdd(rate, columns.Load(direction), hn::Mul(keep, columns.Load(w))),
                    w);
    });
  }

  void Adagrad(float* w, const float* gradient, float* sums) const {
    const Floats d;
    const Optimizer o = optimizer_;
    ForEachVector(dim_, [&](auto columns) HWY_ATTR {
      const Vector weights = columns.Load(w);
      const Vector g = hn::MulAdd(hn::Set(d, o.l2), weights, columns.Load(gradient));
      const Vector sum = hn::MulAdd(g, g, columns.Load(sums));
      columns.Store(sum, sums);
      columns.Store(hn::NegMulAdd(AdaptiveRates(o, sum), g, hn::Mul(hn::Set(d, o.keep), weights)),
                    w);
    });
  }

  void Adam(float* w, const float* gradient, float mean_square, float* m, float* v) const {
    const Floats d;
    const Optimizer o = optimizer_;
    ForEachVector(dim_, [&](auto columns) HWY_ATTR {
      columns.Store(Average(columns.Load(m), columns.Load(gradient), o.beta1), m);
    });
    if (o.kind == kPartialRowwiseAdam) return Descend(w, m, StepOfRow(o, mean_square, *v));
    ForEachVector(dim_, [&](auto columns) HWY_ATTR {
      const Vector g = columns.Load(gradient);
      const Vector square = Average(columns.Load(v), hn::Mul(g, g), o.beta2);
      columns.Store(square, v);
      const Vector rate = AdaptiveRates(o, hn::Mul(square, hn::Set(d, o.unbias2)));
      columns.Store(
          hn::NegMulAdd(rate, columns.Load(m), hn::Mul(hn::Set(d, o.keep), columns.Load(w))), w);
    });
  }

  void LimitNorm(float* w) const {
    const float limit = NormLimit(optimizer_, SumOfSquares(w, 0, w, dim_));
    if (limit == 1) return;
    ForEachVector(dim_, [=](auto columns) HWY_ATTR {
      columns.Store(hn::Mul(hn::Set(Floats(), limit), columns.Load(w)), w);
    });
  }

  FloatRow weights_;
  FloatRow momentum1_;
  FloatRow momentum2_;
  const Optimizer optimizer_;
  const int64_t dim_;
};

// For SGD or row-wise Adagrad, without weight decay or a norm limit, on float32 weights or with
// stochastic rounding. With so few instructions a row, the processor overlaps several rows.
template <class T, OptimizerKind kKind>
class PlainUpdater {
 public:
  static constexpr bool kUsesSquares = kKind != OptimizerKind::kSgd;
  static constexpr bool kRounds = !std::is_same_v<T, float>;

  struct Begun {
    float rate;
    uint64_t key;
  };

  PlainUpdater(const RowArray& table, const Optimizer& optimizer)
      : table_(table), optimizer_(optimizer), per_column_(1 / static_cast<float>(table.dim)) {}

  HWY_INLINE void Prefetch(int64_t row) const {
    PrefetchInto(cache_, table_.weights.At(row), table_.dim * int64_t{sizeof(T)});
    if constexpr (kUsesSquares) PrefetchInto(cache_, table_.momentum1.At(row), kLineBytes);
  }

  template <class Key>
  HWY_INLINE void Update(int64_t row, const float* gradient, float squares, const Key& key_of_row) {
    Descend(row, gradient, Begin(row, squares, key_of_row));
  }

  // The scalar half of an update, which is one long chain of instructions.
  template <class Key>
  HWY_INLINE Begun Begin(int64_t row, float squares, const Key& key_of_row) {
    float rate = optimizer_.learning_rate;
    if constexpr (kUsesSquares) {
      auto& state = *reinterpret_cast<float*>(table_.momentum1.At(row));
      // The two differ in the last bit, and a run that resumes must go on as it would have.
      state += kRounds ? squares / static_cast<float>(table_.dim) : squares * per_column_;
      rate = AdaptiveRate(optimizer_, state);
    }
    return {rate, kRounds ? key_of_row() : 0};
  }

  HWY_INLINE void Descend(int64_t row, const float* gradient, Begun begun) {
    const Vector rates = hn::Set(Floats(), begun.rate);
    auto* w = reinterpret_cast<T*>(table_.weights.At(row));
    RandomRounder rounder(begun.key, 0);
    const auto descend = [&](auto columns) HWY_ATTR {
      const Vector weights = hn::NegMulAdd(rates, columns.Load(gradient), columns.Load(w));
      if constexpr (kRounds) {
        rounder.Store(columns, weights, w);
      } else {
        columns.Store(weights, w);
      }
    };
    const int64_t dim = table_.dim;
    int64_t column = 0;
    for (; column + kLineFloats <= dim; column += kLineFloats) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kLineFloats; i += kLanes) descend(Columns<false>{column + i, kLanes});
    }
    for (; column < dim; column += kLanes)
      descend(Columns<true>{column, std::min(kLanes, dim - column)});
  }

 private:
  const RowArray table_;
  const Optimizer optimizer_;
  const float per_column_;
  const Into cache_ = BestCache();
};

// For rows that are used once and unscaled. Each is begun a few rows early, because the processor
// cannot look far enough ahead to overlap that chain with the row before.
template <class Plain>
HWY_NOINLINE void UpdateSingles(const Bags bags, const Feature feature, const TableUses& table,
                                const Optimizer optimizer, int64_t begin, int64_t end) {
  constexpr int64_t kEarly = 4;
  const int64_t dim = feature.table.dim;
  const RowUse* uses = table.uses.data();
  const float* gradients = table.gradients;
  const int64_t distance = PrefetchDistance(dim * BytesOf(feature.table.weights.precision));
  Plain updater(feature.table, optimizer);
  typename Plain::Begun begun[kEarly];
  int64_t bag = -1;
  float squares = 0;
  for (int64_t i = begin - kEarly - distance; i < end; ++i) {
    if (i + kEarly + distance < end) updater.Prefetch(uses[i + kEarly + distance].row);
    const size_t place = static_cast<size_t>(i) % kEarly;
    if (i >= begin) updater.Descend(uses[i].row, gradients + uses[i].gradient * dim, begun[place]);
    if (i + kEarly < begin || i + kEarly >= end) continue;
    const RowUse use = uses[i + kEarly];
    if (Plain::kUsesSquares && use.gradient != bag) {
      bag = use.gradient;
      squares = SumOfSquares(gradients + bag * dim, 0, gradients + bag * dim, dim);
    }
    begun[place] = updater.Begin(use.row, squares, [&] {
      return RoundingKey(optimizer, feature.table_index, bags.ids[use.position]);
    });
  }
}

template <class Updater>
HWY_NOINLINE void UpdateRows(const Bags& bags, const Feature& feature, const TableUses& table,
                             const Optimizer& optimizer, int64_t begin, int64_t end) {
  const int64_t dim = feature.table.dim;
  const RowUse* uses = table.uses.data();
  const float* gradients = table.gradients;
  const float* scales = table.scales;
  const auto next_row = [uses, num_uses = std::ssize(table.uses)](int64_t i) {
    const int64_t row = uses[i++].row;
    while (i < num_uses && uses[i].row == row) ++i;
    return i;
  };
  if (begin > 0 && begin < end) begin = next_row(begin - 1);

  Updater updater(feature.table, optimizer);
  int64_t ahead = begin;
  const auto prefetch_next = [&]() HWY_ATTR __attribute__((always_inline)) {
    if (ahead >= end) return;
    updater.Prefetch(uses[ahead].row);
    ahead = next_row(ahead);
  };
  for (int64_t i = PrefetchDistance(dim * BytesOf(feature.table.weights.precision)); i > 0; --i)
    prefetch_next();

  // Most rows are used once, and unscaled. Their gradient is their bag's, whose sum of squares is
  // kept here from the first need of it.
  std::vector<float> squares_of_bag(Updater::kUsesSquares ? table.num_bags : 0, -1);
  HWY_ALIGN float sum[kMaxDim];
  for (int64_t first = begin, stop = 0; first < end; first = stop) {
    prefetch_next();
    stop = next_row(first);
    const RowUse use = uses[first];
    const float* gradient = gradients + use.gradient * dim;
    float squares = 0;
    if (stop - first > 1 || scales != nullptr) {
      squares = SumGradient(uses + first, uses + stop, gradients, scales, dim, sum);
      gradient = sum;
    } else if constexpr (Updater::kUsesSquares) {
      float& kept = squares_of_bag[use.gradient];
      if (kept < 0) kept = SumOfSquares(gradient, 0, gradient, dim);
      squares = kept;
    }
    updater.Update(use.row, gradient, squares, [&] {
      return RoundingKey(optimizer, feature.table_index, bags.ids[use.position]);
    });
  }
}

template <class Plain>
void UpdatePlainly(const Bags& bags, const Feature& feature, const TableUses& table,
                   const Optimizer& optimizer, int64_t begin, int64_t end) {
  const int64_t middle = table.scales == nullptr ? std::clamp(table.num_single, begin, end) : begin;
  UpdateSingles<Plain>(bags, feature, table, optimizer, begin, middle);
  UpdateRows<Plain>(bags, feature, table, optimizer, middle, end);
}

}  // namespace

void UpdateRange(const Bags& bags, const Feature& feature, const TableUses& table,
                 const Optimizer& optimizer, int64_t begin, int64_t end) {
  using enum OptimizerKind;
  auto* update = &UpdateRows<RowUpdater>;
  const Precision precision = feature.table.weights.precision;
  if ((precision == Precision::kFloat32 || optimizer.stochastic_rounding) && optimizer.l2 == 0 &&
      optimizer.keep == 1 && optimizer.max_norm == 0) {
    WithElement(precision, [&]<class T>(T) HWY_ATTR {
      if (optimizer.kind == kSgd) update = &UpdatePlainly<PlainUpdater<T, kSgd>>;
      if (optimizer.kind == kRowwiseAdagrad)
        update = &UpdatePlainly<PlainUpdater<T, kRowwiseAdagrad>>;
    });
  }
  update(bags, feature, table, optimizer, begin, end);
}

}  // namespace recperf::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace recperf::kernels::cpu {

HWY_EXPORT(UpdateRange);

void Update(const Bags& bags, const Feature& feature, const TableUses& table,
            const Optimizer& optimizer, int64_t begin, int64_t end) {
  assert(0 <= begin && begin <= end && feature.table.dim <= kMaxDim);
  HWY_DYNAMIC_DISPATCH(UpdateRange)(bags, feature, table, optimizer, begin, end);
}

}  // namespace recperf::kernels::cpu
#endif
