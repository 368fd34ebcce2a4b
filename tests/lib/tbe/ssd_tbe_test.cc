#include "lib/tbe/ssd_tbe.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/cpu/simd.h"
#include "lib/core/error.h"
#include "lib/tbe/dense_tbe.h"
#include "tests/lib/tbe/checks.h"
#include "tests/support/temp_folder.h"

namespace recperf {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SsdTbeTest : public testing::Test {
 protected:
  TempFolder folder;
  SsdConfig ssd{.store = {.directory = folder.path(), .shards = 1, .io_threads = 2},
                .cache_rows = 32,
                .enable_optimizer_offloading = true};
};

TEST_F(SsdTbeTest, EqualsTheDenseTbeBitForBit) {
  const std::vector<std::string> targets = kernels::cpu::SupportedSimdTargets();
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    kernels::cpu::ForceSimdTarget(targets[seed / 10 % targets.size()]);
    RandomModel model(seed);
    ExpectSsdEqualsDense(model, model.config(), /*offloading=*/seed / 5 % 2 == 0,
                         folder.path() / std::to_string(seed));
  }
  kernels::cpu::ForceSimdTarget("");
}

TEST_F(SsdTbeTest, OffloadingPutsTheStateAfterEachTablesOwnWeights) {
  TbeConfig config = Ones();
  config.tables = {{10, 6}, {10, 128}};
  for (const bool offloading : {true, false}) {
    ssd.enable_optimizer_offloading = offloading;
    ssd.store.directory = folder.path() / std::to_string(static_cast<int>(offloading));
    const RowFormat format{512, offloading ? 16 : 0};
    {
      SsdTbe tbe(config, ssd);
      EXPECT_EQ(tbe.stored_row().bytes(), format.bytes());
      EXPECT_EQ(tbe.stored_row_bytes(0), offloading ? 36 : 32);
      tbe.Forward(Ids({3, 3}), Ids({0, 2, 2}));
      tbe.Backward(at::ones({1, 134}));
      tbe.Checkpoint();
    }
    std::vector<float> row(format.bytes() / sizeof(float));
    ASSERT_TRUE(
        OpenRocksDbStore(ssd.store, format)
            ->Read(std::array{RowKey{0, 3}}, std::array{reinterpret_cast<std::byte*>(row.data())})
            .empty());
    std::vector<float> expected(row.size());
    std::fill_n(expected.begin(), 6, 0.5F);
    expected[8] = offloading ? 4 : 0;
    EXPECT_EQ(row, expected);
  }
}

TEST_F(SsdTbeTest, RowsAreAsWideAsFbgemms) {
  using enum OptimizerKind;
  const auto bytes = [this](OptimizerKind kind, Precision weights, Precision states) {
    return RowLayout({.tables = {{.rows = 1, .dim = 128, .precision = weights}},
                      .optimizer = {.kind = kind,
                                    .momentum1_precision = states,
                                    .momentum2_precision = states}},
                     ssd)
        .stored()
        .bytes();
  };
  for (const auto& [kind, wide, narrow] : {std::tuple(kSgd, 512, 256),
                                           {kRowwiseAdagrad, 528, 264},
                                           {kPartialRowwiseAdam, 1040, 776},
                                           {kAdagrad, 1024, 768},
                                           {kAdam, 1536, 1280}}) {
    EXPECT_EQ(bytes(kind, Precision::kFloat32, Precision::kFloat32), wide);
    EXPECT_EQ(bytes(kind, Precision::kFloat16, Precision::kFloat32), narrow);
  }
  EXPECT_EQ(bytes(kAdam, Precision::kFloat32, Precision::kBFloat16), 1024);
}

// A row as the store has it: from the initialiser, then after one step.
TEST_F(SsdTbeTest, TheFlagAndTheStatesTypesReachTheStoreAndTheInitialiser) {
  TbeConfig config = Ones();
  config.optimizer = {.learning_rate = 0.5F,
                      .eps = 0,
                      .kind = OptimizerKind::kAdam,
                      .beta1 = 0.5F,
                      .beta2 = 0.75F,
                      .momentum1_precision = Precision::kBFloat16};
  const auto bytes = [](double value, at::ScalarType dtype) {
    return at::full({4}, value, dtype).view(at::kByte);
  };
  for (const bool offloading : {true, false}) {
    ssd.enable_optimizer_offloading = offloading;
    ssd.store.directory = folder.path() / std::to_string(static_cast<int>(offloading));
    const RowFormat format{16, offloading ? 32 : 0};
    {
      SsdTbe tbe(config, ssd);
      EXPECT_EQ(tbe.stored_row().state_bytes, format.state_bytes);
      tbe.InitializeAllRows();
      Train(tbe, Ids({3}));
      tbe.Checkpoint();
    }
    const at::Tensor rows = at::full({2, format.bytes()}, 0xAB, at::kByte);
    auto* first = static_cast<std::byte*>(rows.mutable_data_ptr());
    ASSERT_TRUE(OpenStore(ssd.store, format)
                    ->Read(std::array{RowKey{0, 2}, RowKey{0, 3}},
                           std::array{first, first + format.bytes()})
                    .empty());
    const at::Tensor fresh = at::cat({bytes(1, at::kFloat), at::zeros({32}, at::kByte)});
    const at::Tensor trained = at::cat({bytes(0.5, at::kFloat), bytes(0.5, at::kBFloat16),
                                        bytes(0.25, at::kFloat), at::zeros({8}, at::kByte)});
    EXPECT_TRUE(rows.equal(at::stack({fresh, trained}).narrow(1, 0, format.bytes())));
  }
}

TEST_F(SsdTbeTest, WithOffloadingNoOptimizerNeedsMemoryForRowsOutsideTheCache) {
  for (int kind = 0; kind < 5; ++kind) {
    TbeConfig config = Ones(int64_t{1} << 46);
    config.optimizer.kind = static_cast<OptimizerKind>(kind);
    ssd.store.directory = folder.path() / std::to_string(kind);
    SsdTbe tbe(config, ssd);
    const at::Tensor ids = at::arange(64) * (int64_t{1} << 40);
    Train(tbe, ids);
    Train(tbe, ids + 1);
    EXPECT_TRUE(tbe.Weights(0, ids).allclose(at::full({64, 4}, 0.5), 1e-4)) << kind;
  }
}

TEST_F(SsdTbeTest, TheHostTierAnswersBeforeTheStore) {
  ssd.host_tier_rows = 32;
  SsdTbe tbe(Ones(), ssd);
  for (const int64_t first : {0, 32, 0}) Train(tbe, at::arange(32) + first);
  tbe.Drain();
  const SsdStats stats = tbe.stats();
  EXPECT_EQ(stats.host_tier_hits, 32);
  EXPECT_EQ(stats.store_reads, 64);
  EXPECT_EQ(stats.first_touches, 64);
  EXPECT_EQ(stats.store_writes, 0);
  tbe.Flush();
  EXPECT_EQ(tbe.stats().store_writes, 64);
}

TEST_F(SsdTbeTest, AGraphPinsItsRowsUntilItIsUsedOrFreed) {
  SsdTbe tbe(Ones(1000), ssd);
  const at::Tensor kept = tbe.Lookup(at::arange(32), Ids({0, 32}));
  for (int64_t i = 1; i < 20; ++i) tbe.Lookup(at::arange(32) + i * 32, Ids({0, 32}));
  EXPECT_EQ(tbe.stats().peak_cache_rows, 64);
  kept.sum().backward();
  EXPECT_TRUE(tbe.Weights(0, at::arange(32)).equal(at::full({32, 4}, 0.5)));
}

TEST_F(SsdTbeTest, LookupsAloneStoreNothingAndLoseNothing) {
  SsdTbe tbe(Ones(), ssd);
  Train(tbe, Ids({0}));
  for (const int64_t first : {1, 33}) tbe.Forward(at::arange(first, first + 32), Ids({0, 32}));
  tbe.Checkpoint();
  EXPECT_EQ(tbe.stats().store_reads, 65);
  EXPECT_EQ(tbe.stats().store_writes, 1);
  EXPECT_TRUE(tbe.Weights(0, Ids({0})).equal(at::full({1, 4}, 0.5)));
}

TEST_F(SsdTbeTest, ReopensAtTheLastCheckpoint) {
  const at::Tensor ids = Ids({INT64_MAX, 0});
  {
    SsdTbe tbe(Ones(kUnboundedRows), ssd);
    tbe.Forward(ids, Ids({0, 2}));
    tbe.Checkpoint();
    tbe.Backward(at::ones({1, 4}));
    tbe.SetWeights(0, Ids({0}), at::full({1, 4}, 9.0));
    tbe.Checkpoint();
    Train(tbe, ids);
    Train(tbe, at::arange(1, 100));
  }
  SsdTbe tbe(Ones(kUnboundedRows), ssd);
  EXPECT_EQ(tbe.steps(), 1);
  EXPECT_TRUE(tbe.Weights(0, ids).select(1, 0).equal(at::tensor({0.5F, 9.0F})));
  EXPECT_TRUE(tbe.OptimizerState(0, ids).equal(at::ones({2})));
  EXPECT_THROW(tbe.InitializeAllRows(), InputError);
}

TEST_F(SsdTbeTest, RefusesSettingsThatWouldMisreadTheStore) {
  SsdTbe(Ones(), ssd).Checkpoint();
  const auto refuses = [](const char* cause) {
    return ThrowsMessage<InputError>(HasSubstr(cause));
  };
  const auto open = [this](const TbeConfig& config) {
    return [=, this] { const SsdTbe tbe(config, ssd); };
  };
  TbeConfig reseeded = Ones();
  reseeded.seed = 1;
  EXPECT_THAT(open(reseeded), refuses("made with 'seed 0'"));
  EXPECT_THAT(open(Ones(99)), refuses("rows 100"));
  TbeConfig other = Ones();
  other.tables[0].precision = Precision::kBFloat16;
  other.tables[0].dim = 8;
  EXPECT_THROW(open(other)(), InputError);
  ssd.enable_optimizer_offloading = false;
  EXPECT_THAT(open(Ones()), refuses("offloading true"));
  EXPECT_THAT(open(Ones(kUnboundedRows)), refuses("set enable_optimizer_offloading"));
  ssd.cache_rows = 0;
  EXPECT_THAT(open(Ones()), refuses("cache_rows"));
}

TEST_F(SsdTbeTest, RefusesAnotherOptimizerWhoseRowsAreAsWide) {
  ssd.enable_optimizer_offloading = false;
  TbeConfig config = Ones();
  config.optimizer.kind = OptimizerKind::kAdam;
  SsdTbe(config, ssd).Checkpoint();
  const auto open = [&] { const SsdTbe tbe(config, ssd); };
  config.optimizer.momentum2_precision = Precision::kBFloat16;
  EXPECT_THAT(open, ThrowsMessage<InputError>(HasSubstr("momentum2 float32")));
  config = Ones();
  EXPECT_THAT(open, ThrowsMessage<InputError>(HasSubstr("made with 'optimizer adam")));
}

// The fixtures hold this model after this training, as format version 1 saved it.
TEST_F(SsdTbeTest, OpensStoresOfFormatVersion1) {
  const TbeConfig config{.tables = {{20, 6, "clicks"}}, .optimizer = {0.5F, 0}, .seed = 3};
  const at::Tensor ids = Ids({2, 2, 11, 19});
  DenseTbe dense(config);
  Train(dense, ids);
  for (const std::string name : {"offload_on", "offload_off"}) {
    ssd.store.directory = folder.path() / name;
    ssd.store.shards = 2;
    ssd.enable_optimizer_offloading = name == "offload_on";
    fs::copy("tests/lib/tbe/store_v1/" + name, ssd.store.directory, fs::copy_options::recursive);
    SsdTbe tbe(config, ssd);
    ExpectSameRows(tbe, dense);
  }
}

}  // namespace
}  // namespace recperf
