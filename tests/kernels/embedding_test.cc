// The CUDA embedding kernels' source, run on the host, against the CPU kernels on two threads. The
// tests of lib/tbe compare both with ATen.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "kernels/cpu/embedding_init.h"
#include "kernels/cpu/embedding_lookup.h"
#include "kernels/cpu/embedding_update.h"
#include "kernels/row_rules.h"
#include "tests/kernels/embedding_on_host.h"

namespace recperf::test {
namespace {

using namespace kernels;

float ElementOf(const std::byte* data, Precision precision, int64_t index) {
  if (precision == Precision::kFloat32) return reinterpret_cast<const float*>(data)[index];
  const uint16_t bits = reinterpret_cast<const uint16_t*>(data)[index];
  if (precision == Precision::kBFloat16) return FloatOf(uint32_t{bits} << 16);
  return FloatOf((uint32_t{bits} & 0x8000) << 16 | (uint32_t{bits} & 0x7FFF) << 13) * 0x1p112F;
}

// Two features of one table around one of another. Each array is just large enough, so that a
// sanitizer sees any overrun.
class Case {
 public:
  explicit Case(uint64_t seed) : random_(seed) {
    const auto kind = static_cast<OptimizerKind>(seed % 5);
    optimizer = {kind,
                 0.5F,
                 0.01F,
                 0.8F,
                 0.9F,
                 2,
                 Below(2) == 0 ? 1 : 0.95F,
                 kind != OptimizerKind::kSgd && !IsAdam(kind) && Below(2) == 0 ? 0.1F : 0,
                 Below(2) == 0 ? 0 : 1.5F,
                 Below(2) == 0 ? INFINITY : 0.6F,
                 Below(3) > 0,
                 seed,
                 3};
    const Feature tables[] = {MakeTable(0), MakeTable(1)};
    const int64_t size = 1 + Below(4);
    int64_t width = 0;
    for (const int table : {0, 1, 0}) {
      Feature& feature = features.emplace_back(tables[table]);
      feature.first_bag = std::ssize(offsets_) - 1;
      feature.end_bag = feature.first_bag + size;
      feature.out_offset = std::exchange(width, width + feature.table.dim);
      for (int64_t bag = 0; bag < size; ++bag) {
        for (int64_t n = Below(7); n > 0 || rows_.empty(); --n)
          rows_.push_back(Below(kRows + 1) - 1);
        offsets_.push_back(std::ssize(rows_));
      }
    }
    for (const int64_t row : rows_) ids_.push_back(row * 1'000'003);
    if (Below(2) == 0) sample_weights_ = Floats(std::ssize(rows_));
    bags = {offsets_.data(),
            3 * size,
            rows_.data(),
            ids_.data(),
            sample_weights_.empty() ? nullptr : sample_weights_.data(),
            std::ssize(rows_)};
    for (Feature& feature : features) feature.out_stride = width;
    gradient = Floats(size * width);
  }

  cuda::Batch batch() const {
    return {bags, features.data(), 3, std::bit_width(uint64_t{kRows}), 5};
  }

  // Returns the share of the 16-bit elements that differ at all.
  double ExpectSameRows(const Case& other) const {
    int64_t narrow = 1;
    int64_t different = 0;
    for (size_t a = 0; a < arrays_.size(); ++a) {
      const auto& [bytes, precision] = arrays_[a];
      const double step = precision == Precision::kFloat32 ? 1e-5 : 0x1p-7;
      for (int64_t i = 0; i < std::ssize(bytes) / BytesOf(precision); ++i) {
        const float mine = ElementOf(bytes.data(), precision, i);
        const float theirs = ElementOf(other.arrays_[a].first.data(), precision, i);
        EXPECT_NEAR(mine, theirs, 1e-5 + step * std::abs(theirs)) << "array " << a << ", at " << i;
        narrow += precision != Precision::kFloat32 ? 1 : 0;
        different += precision != Precision::kFloat32 && mine != theirs ? 1 : 0;
      }
    }
    return static_cast<double>(different) / static_cast<double>(narrow + 100);
  }

  Optimizer optimizer{};
  std::vector<Feature> features;
  Bags bags{};
  std::vector<float> gradient;

 private:
  static constexpr int64_t kRows = 7;

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  std::vector<float> Floats(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return values;
  }

  Field MakeField(int64_t width, Precision precision, float lowest) {
    const int64_t stride = width * BytesOf(precision);
    std::byte* data = arrays_.emplace_back(kRows * stride, precision).first.data();
    for (int64_t row = 0; row < kRows; ++row)
      cpu::FillFirstWeights(data + row * stride, precision, width, random_(), lowest, 1);
    return {data, stride, precision};
  }

  Feature MakeTable(int64_t index) {
    using enum OptimizerKind;
    constexpr int64_t kDims[] = {1, 4, 6, 32, 33, 128, 132, 301};
    RowArray table{.rows = kRows, .dim = kDims[Below(std::ssize(kDims))]};
    table.weights = MakeField(table.dim, static_cast<Precision>(Below(3)), -1);
    const auto state = [&] { return Below(2) == 0 ? Precision::kFloat32 : Precision::kBFloat16; };
    if (optimizer.kind == kRowwiseAdagrad || optimizer.kind == kAdagrad) {
      table.momentum1 =
          MakeField(optimizer.kind == kAdagrad ? table.dim : 1, Precision::kFloat32, 0);
    } else if (optimizer.kind != kSgd) {
      table.momentum1 = MakeField(table.dim, state(), -1);
      table.momentum2 = MakeField(optimizer.kind == kAdam ? table.dim : 1, state(), 0);
    }
    return {.table = table, .table_index = index, .mean = Below(2) == 0};
  }

  std::mt19937_64 random_;
  std::deque<std::pair<std::vector<std::byte>, Precision>> arrays_;
  std::vector<int64_t> offsets_{0};
  std::vector<int64_t> rows_;
  std::vector<int64_t> ids_;
  std::vector<float> sample_weights_;
};

template <class Work>
void OnTwoThreads(int64_t size, const Work& work) {
  const std::jthread other([&] { work(size / 2, size); });
  work(0, size / 2);
}

void ExpectNear(const std::vector<float>& actual, const std::vector<float>& expected) {
  for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], 2e-5) << i;
}

class EmbeddingKernels : public testing::TestWithParam<Order> {};

TEST_P(EmbeddingKernels, LookupAndWeightGradientsAgree) {
  for (uint64_t seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Case c(seed);
    const float limit = c.optimizer.max_gradient;
    std::vector<float> pooled(c.gradient.size(), NAN);
    std::vector<float> gradients(c.bags.num_ids);
    for (const Feature& feature : c.features) {
      OnTwoThreads(feature.end_bag - feature.first_bag, [&](int64_t begin, int64_t end) {
        cpu::Lookup(c.bags, feature, pooled.data(), begin, end);
        cpu::SampleWeightGradients(c.bags, feature, c.gradient.data(), limit, gradients.data(),
                                   begin, end);
      });
    }
    std::vector<float> out(pooled.size(), NAN);
    LookupOnHost(c.batch(), out.data(), GetParam());
    ExpectNear(out, pooled);
    out = std::vector<float>(gradients.size(), NAN);
    SampleWeightGradientsOnHost(c.batch(), c.gradient.data(), limit, out.data(), GetParam());
    ExpectNear(out, gradients);
  }
}

TEST_P(EmbeddingKernels, UpdatesAgreeAndRoundWithTheSameNoise) {
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Case c(seed);
    std::vector<float> scales(c.bags.num_ids);
    const Feature* f = c.features.data();
    for (const std::vector<const Feature*>& features :
         {std::vector{f, f + 2}, std::vector{f + 1}}) {
      const cpu::TableUses table = cpu::GroupByRow(c.bags, features, c.gradient.data(),
                                                   c.optimizer.max_gradient, scales.data());
      OnTwoThreads(std::ssize(table.uses), [&](int64_t begin, int64_t end) {
        cpu::Update(c.bags, *features[0], table, c.optimizer, begin, end);
      });
    }
    const Case g(seed);
    std::vector<std::byte> scratch(ScratchBytesOnHost(g.batch()));
    UpdateOnHost(g.batch(), g.gradient.data(), g.optimizer, scratch.data(), GetParam());
    EXPECT_LT(g.ExpectSameRows(c), 0.01);
  }
}

TEST_P(EmbeddingKernels, MovesRowsOfEveryAlignment) {
  const std::vector<int64_t> rows{4, 0, 2};
  for (const int64_t bytes : {2, 6, 12, 528, 1040}) {
    const int64_t stride = bytes + 16;
    std::vector<std::byte> array(4 * stride + bytes);
    std::vector<std::byte> packed(3 * bytes);
    for (size_t i = 0; i < packed.size(); ++i) packed[i] = static_cast<std::byte>(1 + i % 251);
    std::vector<std::byte> expected = array;
    for (int i = 0; i < 3; ++i) std::copy_n(&packed[i * bytes], bytes, &expected[rows[i] * stride]);
    MoveRowsOnHost({array.data(), stride, rows.data(), 3, packed.data(), bytes, true}, GetParam());
    EXPECT_EQ(array, expected);
    std::vector<std::byte> back(packed.size());
    MoveRowsOnHost({array.data(), stride, rows.data(), 3, back.data(), bytes, false}, GetParam());
    EXPECT_EQ(back, packed);
  }
}

INSTANTIATE_TEST_SUITE_P(Orders, EmbeddingKernels,
                         testing::Values(Order::kForward, Order::kBackward));

template <Precision kTo>
void ExpectUnbiased(float value, double spacing) {
  std::set<double> results;
  double sum = 0;
  for (uint32_t noise = 0; noise < 1 << 16; ++noise)
    sum += *results.insert(RoundAtRandom<kTo>(value, noise)).first;
  EXPECT_EQ(results,
            (std::set{std::floor(value / spacing) * spacing, std::ceil(value / spacing) * spacing}))
      << value;
  EXPECT_NEAR(sum / (1 << 16), value, spacing / 8192) << value;
}

TEST(RoundAtRandom, PicksANeighbourAndIsRightOnAverage) {
  for (const float sign : {1.0F, -1.0F}) {
    for (const float value : {0.0F, 1.0F, 1.2345F, 1.99999F}) {
      ExpectUnbiased<Precision::kFloat16>(sign * value, 0x1p-10);
      ExpectUnbiased<Precision::kBFloat16>(sign * value, 0x1p-7);
    }
    for (const float subnormal : {1e-8F, 3.3e-6F, 6.1e-5F})
      ExpectUnbiased<Precision::kFloat16>(sign * subnormal, 0x1p-24);
  }
  EXPECT_EQ(RoundAtRandom<Precision::kFloat16>(-INFINITY, ~0U), -INFINITY);
  EXPECT_TRUE(std::isnan(RoundAtRandom<Precision::kBFloat16>(NAN, ~0U)));
}

}  // namespace
}  // namespace recperf::test
