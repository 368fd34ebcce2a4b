#include "lib/tbe/dense_tbe.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/cpu/simd.h"
#include "lib/core/error.h"
#include "lib/tbe/names.h"
#include "lib/tbe/quantized_tbe.h"
#include "tests/lib/tbe/checks.h"

namespace recperf {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class EveryTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    kernels::cpu::ForceSimdTarget(GetParam());
    ASSERT_EQ(kernels::cpu::SimdTarget(), GetParam());
  }
  void TearDown() override { kernels::cpu::ForceSimdTarget(""); }
};

TEST_P(EveryTarget, TrainsLikeAutograd) {
  at::set_num_threads(1);
  for (uint64_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomModel model(seed, /*most_bags=*/100);
    DenseTbe tbe(model.config());
    for (int step = 0; step < 3; ++step) ExpectStepLikeAten(tbe, model.NextBatch());
  }
}

TEST_P(EveryTarget, NarrowFirstWeightsAreTheWideOnesRoundedToNearest) {
  // Small ones are subnormal in float16.
  TbeConfig config{.tables = {{3000, 37}}, .init_lower = -1e-3F, .init_upper = 1e-3F};
  const at::Tensor wide = DenseTbe(config).table(0);
  config.tables[0].precision = Precision::kFloat16;
  EXPECT_TRUE(SameBits(DenseTbe(config).table(0), wide.to(at::kHalf)));
  config.tables[0].precision = Precision::kBFloat16;
  EXPECT_TRUE(SameBits(DenseTbe(config).table(0), wide.to(at::kBFloat16)));
}

// Stores leave out rows that were never written, so these values are part of their format.
TEST_P(EveryTarget, FirstWeightsAreFixedBySeedTableAndId) {
  const DenseTbe tbe(
      {.tables = {{3, 4}, {1000, 40}}, .seed = 7, .init_lower = 0, .init_upper = 1 << 24});
  const at::Tensor row = tbe.table(1)[999].to(at::kLong);
  EXPECT_TRUE(row.index_select(0, Ids({0, 17, 39})).equal(Ids({16002436, 7795126, 15553779})));
  const at::Tensor unit = tbe.table(1) / (1 << 24);
  EXPECT_NEAR(unit.mean().item<double>(), 0.5, 0.01);
  EXPECT_NEAR(unit.var().item<double>(), 1.0 / 12, 0.003);
}

// FBGEMM's rules, in ATen. Returns the bytes, and the weights that they stand for.
std::pair<at::Tensor, at::Tensor> QuantizeLikeAten(const at::Tensor& rows, bool int8) {
  const at::Tensor least = rows.amin(1, true);
  const at::Tensor most = rows.amax(1, true);
  const auto half = [](const at::Tensor& values) { return values.to(at::kHalf).to(at::kFloat); };
  const at::Tensor bias = half(least);
  at::Tensor scale = half(int8 ? (most - least) / 255 : (most - bias) / 15);
  if (!int8) scale.masked_fill_(scale == 0, 1);
  const at::Tensor codes =
      int8 ? ((rows - least) * (at::full_like(most, 255) / (most - least + 1e-8F))).round()
           : ((rows - bias) * scale.reciprocal()).round().clamp(0, 15);
  const at::Tensor packed = int8 ? codes : codes.slice(1, 0, {}, 2) + 16 * codes.slice(1, 1, {}, 2);
  return {
      at::cat({at::cat({scale, bias}, 1).to(at::kHalf).view(at::kByte), packed.to(at::kByte)}, 1),
      codes * scale + bias};
}

TEST_P(EveryTarget, QuantisedRowsAndLookupsFollowFbgemmsRules) {
  for (uint64_t seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomModel model(seed, /*most_bags=*/100);
    const bool int8 = seed % 2 == 0;
    TbeConfig config = model.config();
    for (TableConfig& table : config.tables) table.dim *= int8 ? 1 : 2;
    DenseTbe dense(config);
    QuantizedTbe tbe(dense, int8 ? QuantizedPrecision::kInt8 : QuantizedPrecision::kInt4);
    std::vector<at::Tensor> weights;
    for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
      const auto [bytes, values] = QuantizeLikeAten(dense.table(t).to(at::kFloat), int8);
      EXPECT_TRUE(tbe.RowBytes(t, at::arange(bytes.size(0))).equal(bytes)) << t;
      weights.push_back(values);
    }
    const RandomBatch batch = model.NextBatch();
    EXPECT_TRUE(
        Close(tbe.Forward(batch.indices, batch.offsets, batch.sample_weights, batch.options),
              PoolLikeAten(config, weights, batch)));
  }
}

INSTANTIATE_TEST_SUITE_P(Simd, EveryTarget, testing::ValuesIn(kernels::cpu::SupportedSimdTargets()),
                         [](const auto& target) { return target.param; });

TbeConfig Small() {
  return {.tables = {{.rows = 10, .dim = 4, .name = "clicks"}},
          .optimizer = {0.5F, 0},
          .init_lower = 1,
          .init_upper = 1};
}

TEST(DenseTbe, MeanDividesExactly) {
  TbeConfig config = Small();
  config.tables[0].pooling = Pooling::kMean;
  DenseTbe tbe(config);
  // 41 * (1 / 41) is not 1 in float.
  EXPECT_TRUE(tbe.Forward(at::zeros({41}, at::kLong), Ids({0, 41})).equal(at::ones({1, 4})));
}

TEST(DenseTbe, ZeroGradientWithZeroEpsChangesNothing) {
  for (int kind = 0; kind < 5; ++kind) {
    TbeConfig config = Small();
    config.optimizer.kind = static_cast<OptimizerKind>(kind);
    DenseTbe tbe(config);
    tbe.Forward(Ids({1}), Ids({0, 1}));
    tbe.Backward(at::zeros({1, 4}));
    EXPECT_TRUE(tbe.table(0).equal(at::ones({10, 4}))) << kind;
  }
}

TEST(DenseTbe, StochasticRoundingKeepsSmallUpdatesAndRepeats) {
  for (const Precision precision : {Precision::kFloat16, Precision::kBFloat16}) {
    const auto trained = [=](bool at_random, uint64_t seed) {
      TbeConfig config = Ones(64, 64);
      config.tables[0].precision = precision;
      config.optimizer = {.learning_rate = 1e-4F, .kind = OptimizerKind::kSgd};
      config.stochastic_rounding = at_random;
      config.seed = seed;
      DenseTbe tbe(config);
      for (int step = 0; step < 200; ++step) Train(tbe, at::arange(64));
      return tbe.table(0).to(at::kDouble);
    };
    EXPECT_TRUE(trained(false, 0).eq(1).all().item<bool>());
    const at::Tensor weights = trained(true, 0);
    EXPECT_NEAR(weights.mean().item<double>(), 0.98, 0.001);
    EXPECT_TRUE(trained(true, 0).equal(weights));
    EXPECT_FALSE(trained(true, 1).equal(weights));
    EXPECT_FALSE(weights[0].equal(weights[1]));
    EXPECT_FALSE(weights.select(1, 0).equal(weights.select(1, 1)));
  }
}

TEST(DenseTbe, BoundsChecksMendIdsAndOffsetsInACopy) {
  for (const BoundsCheck check : {BoundsCheck::kWarning, BoundsCheck::kIgnore}) {
    TbeConfig config = Ones(4, 1);
    config.bounds_check = check;
    DenseTbe tbe(config);
    tbe.SetWeights(0, at::arange(4), at::tensor({1, 10, 100, 1000}).to(at::kFloat).unsqueeze(1));
    const auto sums = [&](const at::Tensor& ids, const std::vector<int64_t>& offsets) {
      return tbe.Forward(ids, Ids(offsets)).flatten().to(at::kLong);
    };
    const at::Tensor ids = Ids({4, 1, -7, -1, 3});
    EXPECT_TRUE(sums(ids, {0, 2, 5}).equal(Ids({11, 1001})));
    EXPECT_TRUE(ids.equal(Ids({4, 1, -7, -1, 3})));
    EXPECT_TRUE(sums(Ids({1, 2, 3}), {-5, 2, 1, 9, 0}).equal(Ids({110, 0, 1000, 0})));
    EXPECT_TRUE(sums(Ids({1, 2, 3}), {1, 3}).equal(Ids({1100})));
    EXPECT_EQ(tbe.bad_inputs(), check == BoundsCheck::kWarning ? 2 + 4 + 1 : 0);
  }
  TbeConfig unchecked = Ones();
  unchecked.bounds_check = BoundsCheck::kNone;
  DenseTbe tbe(unchecked);
  EXPECT_EQ(tbe.Forward(Ids({1, -1}), Ids({0, 2})).sum().item<float>(), 4);
  EXPECT_THROW(tbe.Forward(Ids({1}), Ids({0, 2})), c10::Error);
}

TEST(DenseTbe, ADeferredCheckSkipsTheUpdateAndALaterLookupThrowsOnce) {
  TbeConfig config = Ones();
  config.bounds_check = BoundsCheck::kDeferred;
  for (const bool holds : {false, true}) {
    DenseTbe tbe(config);
    tbe.HoldGradients(holds);
    const at::Tensor weights = at::ones({2}).requires_grad_();
    const at::Tensor sum = tbe.Lookup(Ids({1, 100}), Ids({0, 2}), weights).sum();
    EXPECT_EQ(sum.item<float>(), 8);
    sum.backward();
    EXPECT_TRUE(!holds || tbe.ApplyGradients());
    EXPECT_TRUE(weights.grad().equal(at::zeros({2})));
    EXPECT_TRUE(tbe.table(0).eq(1).all().item<bool>());
    EXPECT_EQ(tbe.steps(), 0);
    EXPECT_EQ(tbe.bad_inputs(), 1);
    EXPECT_THAT([&] { Train(tbe, Ids({1})); }, testing::ThrowsMessage<c10::IndexError>(
                                                   testing::HasSubstr("id 100 is not in table 0")));
    tbe.HoldGradients(false);
    Train(tbe, Ids({1}));
    EXPECT_EQ(tbe.steps(), 1);
  }
}

TEST(DenseTbe, EachLookupOfAGraphUpdatesOnceForEachBackwardPass) {
  TbeConfig config = Ones();
  config.optimizer.kind = OptimizerKind::kSgd;
  auto tbe = std::make_unique<DenseTbe>(config);
  const auto sum = [&](int64_t id) { return tbe->Lookup(Ids({id}), Ids({0, 1})).sum(); };
  const at::Tensor unused = sum(3);
  const at::Tensor loss = sum(1) + 2 * sum(2);
  tbe->set_learning_rate(0.25F);
  loss.backward({}, /*retain_graph=*/true);
  EXPECT_TRUE(tbe->Weights(0, Ids({1, 2, 3})).select(1, 0).equal(at::tensor({0.75F, 0.5F, 1.0F})));
  loss.backward();
  EXPECT_TRUE(tbe->Weights(0, Ids({1, 2, 3})).select(1, 0).equal(at::tensor({0.5F, 0.0F, 1.0F})));
  const at::Tensor once = tbe->Lookup(Ids({1}), Ids({0, 1}));
  once.backward(at::ones({1, 4}));
  EXPECT_THAT([&] { once.backward(at::ones({1, 4})); },
              ThrowsMessage<c10::Error>(HasSubstr("retain_graph")));
  {
    const at::NoGradGuard no_grad;
    EXPECT_FALSE(sum(1).requires_grad());
  }
  tbe.reset();
  EXPECT_THAT([&] { unused.backward(); }, ThrowsMessage<c10::Error>(HasSubstr("destroyed")));
}

TEST(DenseTbe, BadInputIsNamedAndKeepsTheStep) {
  DenseTbe tbe(Small());
  const auto refuses = [](const char* cause) {
    return ThrowsMessage<c10::Error>(HasSubstr(cause));
  };
  EXPECT_THAT([&] { tbe.Backward(at::ones({1, 4})); }, refuses("needs a Forward"));
  const at::Tensor indices = Ids({2});
  tbe.Forward(indices, Ids({0, 1}));
  indices.fill_(1 << 30);
  EXPECT_THAT([&] { tbe.Forward(Ids({10}), Ids({0, 1})); },
              refuses("id 10 is not in table 0 (clicks)"));
  EXPECT_THAT([&] { tbe.Forward(Ids({-2}), Ids({0, 1})); }, refuses("id -2"));
  EXPECT_THAT([&] { tbe.Forward(Ids({1}), Ids({0, 2})); }, refuses("must run from 0"));
  EXPECT_THAT([&] { tbe.Forward(Ids({1}), Ids({0, 2, 1})); }, refuses("fall at entry 2"));
  EXPECT_THAT([&] { tbe.Forward(Ids({}), Ids({})); }, refuses("offsets needs"));
  EXPECT_THAT([&] { tbe.Forward(at::ones({1}), Ids({0, 1})); }, refuses("int32 or int64"));
  EXPECT_THAT([&] { tbe.Forward(Ids({1}), Ids({0, 1}), at::ones({2})); },
              refuses("per_sample_weights"));
  EXPECT_THAT([&] { tbe.Backward(at::ones({1, 5})); }, refuses("grad_output"));
  EXPECT_THAT([&] { tbe.Weights(1, Ids({0})); }, refuses("no table 1"));
  tbe.Backward(at::ones({1, 4}));
  EXPECT_TRUE(tbe.OptimizerState(0, Ids({1, 2})).equal(at::tensor({0.0F, 1.0F})));
}

TEST(DenseTbe, BadConfigIsNamed) {
  const auto refuses = [](const char* cause) {
    return ThrowsMessage<InputError>(HasSubstr(cause));
  };
  const auto build = [](const TbeConfig& config) {
    return [config] { const DenseTbe tbe(config); };
  };
  EXPECT_THAT(build({}), refuses("at least one table"));
  EXPECT_THAT(build({.tables = {{-2, 4}}}), refuses("rows must be"));
  EXPECT_THAT(build({.tables = {{1, 8193}}}), refuses("dim must be"));
  EXPECT_THAT(build({.tables = {{kUnboundedRows, 4}}}), refuses("needs an SSD TBE"));
  EXPECT_THAT(build({.tables = {{1, 4, "a"}, {1, 4, "a"}}}), refuses("named 'a'"));
  EXPECT_THAT(build({.tables = {{1, 4}, {1, 4}}, .feature_table_map = {0}}),
              refuses("table 1 has no feature"));
  EXPECT_THAT(build({.tables = {{1, 4}}, .optimizer = {NAN, 0}}), refuses("learning_rate"));
  EXPECT_THAT(build({.tables = {{1, 4}}, .optimizer = {.beta2 = 1}}), refuses("beta2"));
  EXPECT_THAT(
      build({.tables = {{1, 4}}, .optimizer = {.momentum1_precision = Precision::kBFloat16}}),
      refuses("momentum1_precision"));
  EXPECT_THAT(build({.tables = {{1, 4, "", Pooling::kNone}, {1, 4}}}), refuses("without pooling"));
  EXPECT_THAT(build({.tables = {{1, 4}}, .gpu = 99}), refuses("gpu is 99"));
  EXPECT_THAT([] { Parse<OptimizerKind>("lamb"); }, refuses("sgd, partial_rowwise_adam"));
  EXPECT_EQ(Parse<OptimizerKind>("EXACT_ROWWISE_ADAGRAD"), OptimizerKind::kRowwiseAdagrad);
}

TEST(DenseTbe, PagesChangeNoValueAndATableOutlivesItsTbe) {
  const TbeConfig config{.tables = {{5000, 128}}};
  const at::Tensor on_huge_pages = DenseTbe(config, Pages::kHuge).table(0);
  EXPECT_TRUE(on_huge_pages.equal(DenseTbe(config, Pages::kDefault).table(0)));
}

}  // namespace
}  // namespace recperf
