// kill -9 while an SSD TBE opens, trains and checkpoints. The dense TBE says what must be found.

#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include <memory>
#include <stdexcept>
#include <tuple>

#include "lib/core/text.h"
#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/ssd_tbe.h"
#include "tests/lib/store/kill_loop.h"
#include "tests/support/temp_folder.h"

namespace recperf::test {
namespace {

constexpr int64_t kStepsPerCheckpoint = 3;
constexpr int64_t kRows = 600;
constexpr int64_t kBags = 32;
constexpr int64_t kBagSize = 8;

TbeConfig Config() {
  return {
      .tables = {{.rows = kRows, .dim = 128}, {.rows = kRows, .dim = 6, .expire_after_steps = 2}},
      .optimizer = {.learning_rate = 0.1F},
      .seed = 5};
}

// The steps that lead to a checkpoint. Each gradient depends on the weights, so an error stays.
void TrainTowards(Tbe& tbe, int64_t checkpoint) {
  at::manual_seed(checkpoint);
  const at::Tensor ids = at::randint(kRows, {kStepsPerCheckpoint, 2 * kBags * kBagSize}, at::kLong);
  const at::Tensor offsets = at::arange(2 * kBags + 1, at::kLong) * kBagSize;
  for (int64_t step = 0; step < kStepsPerCheckpoint; ++step) {
    if (step + 1 < kStepsPerCheckpoint) tbe.Prefetch(ids[step + 1], offsets);
    tbe.Backward(tbe.Forward(ids[step], offsets) - 1);
  }
}

class Training : public KilledWork {
 public:
  explicit Training(const SsdConfig& ssd) : tbe_(Config(), ssd) {}

  int64_t Check() override {
    const int64_t checkpoint = tbe_.steps() / kStepsPerCheckpoint;
    DenseTbe dense(Config());
    for (int64_t earlier = 1; earlier <= checkpoint; ++earlier) TrainTowards(dense, earlier);
    const at::Tensor all = at::arange(kRows, at::kLong);
    for (const int64_t table : {0, 1}) {
      if (tbe_.steps() != dense.steps() || !tbe_.StoredIds(table).equal(dense.StoredIds(table)) ||
          !tbe_.Weights(table, all).equal(dense.Weights(table, all)) ||
          !tbe_.OptimizerState(table, all).equal(dense.OptimizerState(table, all))) {
        throw std::runtime_error(StrFormat("table {} is not as at step {}", table, tbe_.steps()));
      }
    }
    return checkpoint;
  }

  void Work(int64_t number) override { TrainTowards(tbe_, number); }
  void Checkpoint(int64_t /*number*/) override { tbe_.Checkpoint(); }

 private:
  SsdTbe tbe_;
};

using SsdTbeKillTest = testing::TestWithParam<std::tuple<StoreKind, bool>>;

TEST_P(SsdTbeKillTest, ResumesAtAWholeCheckpoint) {
  const TempFolder folder;
  const SsdConfig ssd{.store = {.directory = folder.path(),
                                .shards = 2,
                                .io_threads = 2,
                                .write_buffer_bytes = 1 << 19,
                                .kind = std::get<StoreKind>(GetParam())},
                      .cache_rows = 100,
                      .enable_optimizer_offloading = std::get<bool>(GetParam())};
  KillAtRandomMoments(10, [&] { return std::make_unique<Training>(ssd); });
}

INSTANTIATE_TEST_SUITE_P(
    Stores, SsdTbeKillTest,
    testing::Combine(testing::Values(StoreKind::kRocksDb, StoreKind::kDirect), testing::Bool()),
    [](const auto& test) {
      return StrFormat("{}Offload{}",
                       std::get<StoreKind>(test.param) == StoreKind::kDirect ? "Direct" : "RocksDb",
                       std::get<bool>(test.param) ? "On" : "Off");
    });

}  // namespace
}  // namespace recperf::test
