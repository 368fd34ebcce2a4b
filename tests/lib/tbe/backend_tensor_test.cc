#include "lib/wrappers/backend_tensor.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>

#include "lib/checkpoint/checkpoint.h"
#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/ssd_tbe.h"
#include "tests/lib/tbe/checks.h"
#include "tests/support/temp_folder.h"

namespace recperf {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

auto Refuses(const char* cause) { return ThrowsMessage<c10::Error>(HasSubstr(cause)); }

// The parameter is the offloading flag.
class BackendTensors : public testing::TestWithParam<bool> {
 protected:
  SsdConfig Ssd(const std::string& name) const {
    return {.store = {.directory = folder.path() / name, .shards = 1, .io_threads = 2},
            .cache_rows = 16,
            .enable_optimizer_offloading = GetParam()};
  }
  static TbeConfig Adam(int64_t rows) {
    return {.tables = {{rows, 6, "clicks", Pooling::kSum, Precision::kFloat16}},
            .optimizer = {.kind = OptimizerKind::kPartialRowwiseAdam,
                          .momentum1_precision = Precision::kBFloat16}};
  }

  TempFolder folder;
};

TEST_P(BackendTensors, HaveTheSizesAndTypesOfTheConfig) {
  SsdTbe tbe(Adam(50), Ssd("a"));
  const TableView view = tbe.TableViews()[0];
  const auto describe = [](const at::Tensor& t) { return c10::str(t.scalar_type(), t.sizes()); };
  EXPECT_EQ(describe(view.weights), "Half[50, 6]");
  ASSERT_EQ(view.optimizer_states.size(), 2);
  EXPECT_EQ(describe(view.optimizer_states[0].Read(1, 3)), "BFloat16[3, 6]");
  EXPECT_EQ(describe(view.optimizer_states[1]), "Float[50]");
}

TEST_P(BackendTensors, ReadAndWriteAsAPlainTensorWould) {
  SsdTbe tbe(Adam(50), Ssd("a"));
  const at::Tensor backend = tbe.TableViews()[0].weights;
  const at::Tensor plain = DenseTbe(Adam(50)).table(0);
  const at::Tensor values = at::randn({20, 3});
  for (const at::Tensor& side : {backend, plain}) {
    side.narrow(0, 10, 30).slice(0, -25, -5).narrow(1, 2, 3).copy_(values);
    side.slice(0, 45).copy_(at::ones({6}));
  }
  backend.narrow(0, 1, 20).copy_(backend.narrow(0, 0, 20));
  plain.narrow(0, 1, 20).copy_(plain.narrow(0, 0, 20).clone());
  const BackendTensor part = BackendTensor(backend).narrow(0, 40, 10);
  part.WriteIds(Ids({2, 0, 2}), at::arange(18.0).view({3, 6}));
  plain.index_copy_(0, Ids({40, 42}), at::arange(6, 18, at::kHalf).view({2, 6}));

  EXPECT_TRUE(backend.equal(plain));
  EXPECT_TRUE(part.Snapshot().ReadIds(Ids({9, 2})).equal(plain.index_select(0, Ids({49, 42}))));
  EXPECT_TRUE(backend.index_select(0, Ids({7})).equal(plain.narrow(0, 7, 1)));
  EXPECT_TRUE(backend.detach().to(at::kDouble).equal(plain.to(at::kDouble)));
  EXPECT_TRUE(at::empty({50, 6}).copy_(backend).equal(plain.to(at::kFloat)));
  EXPECT_EQ(part.box().offset[0], 40);
  EXPECT_EQ(part.global_size()[0], 50);
}

TEST_P(BackendTensors, RefuseWhatTheyCannotDo) {
  auto tbe = std::make_unique<SsdTbe>(Adam(50), Ssd("a"));
  const BackendTensor live = tbe->TableViews()[0].weights;
  const BackendTensor snapshot = live.Snapshot();
  EXPECT_THAT([&] { live.sum(); }, Refuses("whole BackendTensor"));
  EXPECT_THAT([&] { at::ones({50, 6}) + live; }, Refuses("whole BackendTensor"));
  EXPECT_THAT([&] { live.Read(45, 6); }, Refuses("not among its 50 rows"));
  EXPECT_THAT([&] { live.narrow(0, 5, 5).ReadIds(Ids({5})); }, Refuses("not among its 5 rows"));
  EXPECT_THAT([&] { live.Write(0, at::ones({1, 5})); }, Refuses("must have size [1, 6]"));
  EXPECT_THAT([&] { snapshot.Write(0, at::ones({1, 6})); }, Refuses("snapshot"));
  EXPECT_THAT([&] { live.AsShardOf({60, 6}, {11, 0}); }, Refuses("not within"));
  const at::Tensor row = live.Read(3, 1);
  tbe.reset();
  EXPECT_THAT([&] { live.Read(3, 1); }, Refuses("destroyed"));
  EXPECT_TRUE(snapshot.Read(3, 1).equal(row));
}

TEST_P(BackendTensors, ASnapshotStaysTheSameWhileTrainingGoesOn) {
  SsdTbe tbe(Adam(200), Ssd("a"));
  const at::Tensor ids = at::arange(200);
  Train(tbe, ids);
  const at::Tensor weights = tbe.Weights(0, ids);
  const at::Tensor momentum = tbe.OptimizerState(0, ids);
  auto reader = std::async(std::launch::async, [&, view = tbe.TableViews(View::kSnapshot)[0]] {
    bool same = true;
    for (int i = 0; i < 50; ++i)
      same = same && view.weights.equal(weights) && view.optimizer_states[0].equal(momentum);
    return same;
  });
  do {
    Train(tbe, at::randint(200, {40}, at::kLong));
    tbe.Checkpoint();
  } while (reader.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
  EXPECT_TRUE(reader.get());
  EXPECT_FALSE(tbe.TableViews(View::kSnapshot)[0].weights.equal(weights));
}

TEST_P(BackendTensors, AStateDictIsSavedInTheBackgroundAndReshards) {
  const auto checkpoint = folder.path() / "checkpoint";
  std::vector<at::Tensor> expected[3];
  {
    std::vector<std::unique_ptr<SsdTbe>> ranks;
    std::vector<std::future<void>> saves;
    for (const int64_t rank : {0, 1, 2}) {
      SsdTbe& tbe = *ranks.emplace_back(std::make_unique<SsdTbe>(Adam(40), Ssd(c10::str(rank))));
      for (int step = 0; step < 3; ++step) Train(tbe, at::randint(40, {25}, at::kLong));
      expected[0].push_back(tbe.Weights(0, at::arange(40)));
      for (const int64_t s : {0, 1})
        expected[s + 1].push_back(tbe.OptimizerState(0, at::arange(40), s));
      saves.push_back(SaveCheckpointAsync(checkpoint,
                                          tbe.StateDict(View::kLive, {{rank * 40, 120}}),
                                          {.rank = rank, .world_size = 3}));
      Train(tbe, at::arange(40));
    }
    for (std::future<void>& save : saves) save.get();
  }
  SsdConfig other = Ssd("loaded");
  other.enable_optimizer_offloading = !GetParam();
  SsdTbe tbe(Adam(60), other);
  EXPECT_THROW(LoadCheckpoint(checkpoint, tbe.StateDict(View::kSnapshot, {{30, 120}})), InputError);
  LoadCheckpoint(checkpoint, tbe.StateDict(View::kLive, {{30, 120}}));
  EXPECT_EQ(tbe.steps(), 3);
  EXPECT_TRUE(SameBits(tbe.Weights(0, at::arange(60)), at::cat(expected[0]).narrow(0, 30, 60)));
  for (const int64_t s : {0, 1}) {
    EXPECT_TRUE(SameBits(tbe.OptimizerState(0, at::arange(60), s),
                         at::cat(expected[s + 1]).narrow(0, 30, 60)));
  }
  const at::Tensor whole = at::empty({120, 6}, at::kHalf);
  LoadCheckpoint(checkpoint, {{"clicks.weight", whole}});
  EXPECT_TRUE(SameBits(whole, at::cat(expected[0])));
}

// Rows of ones, which notes the most that it was ever asked for.
struct Watched : LiveRowBackend, std::enable_shared_from_this<Watched> {
  at::Tensor Read(const at::Tensor& ids) const override {
    most_rows = std::max(most_rows, ids.numel());
    return at::ones({ids.numel(), 64});
  }
  void Write(const at::Tensor& ids, const at::Tensor& values) const override {
    most_rows = std::max(most_rows, ids.numel());
    sum += values.sum().item<double>();
  }
  std::shared_ptr<const RowBackend> Snapshot() const override { return shared_from_this(); }
  mutable int64_t most_rows = 0;
  mutable double sum = 0;
};

TEST(BackendTensor, CheckpointsMoveItInBoundedParts) {
  const TempFolder folder;
  const auto backend = std::make_shared<Watched>();
  const StateDict state{{"table", BackendTensor(backend, {50'000, 64}, at::kFloat)}};
  SaveCheckpointAsync(folder.path(), state).get();
  LoadCheckpoint(folder.path(), state);
  EXPECT_EQ(backend->sum, 50'000 * 64);
  EXPECT_LE(backend->most_rows * 64 * 4, 256 << 10);
}

TEST(BackendTensor, OfAnUnboundedTableTakesOnlyIds) {
  const TempFolder folder;
  SsdTbe tbe(Ones(kUnboundedRows), {.store = {.directory = folder.path() / "store"},
                                    .cache_rows = 4,
                                    .enable_optimizer_offloading = true});
  const BackendTensor weights = tbe.TableViews()[0].weights;
  weights.WriteIds(Ids({INT64_MAX}), at::zeros({1, 4}));
  EXPECT_EQ(weights.Snapshot().ReadIds(Ids({INT64_MAX, 5})).sum().item<float>(), 4);
  EXPECT_THAT([&] { weights.clone(); }, Refuses("unbounded"));
  EXPECT_TRUE(tbe.StateDict().at("table_0.weight_id").equal(Ids({INT64_MAX})));
  EXPECT_THROW(SaveCheckpoint(folder.path() / "saved", {{"weights", weights}}), InputError);
}

INSTANTIATE_TEST_SUITE_P(Offloading, BackendTensors, testing::Bool());

}  // namespace
}  // namespace recperf
