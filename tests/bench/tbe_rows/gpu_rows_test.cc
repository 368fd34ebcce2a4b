// The TBE's GPU benchmarks, on the model of fake_gpus.h. The times that it gives mean nothing.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bench/harness/pairing.h"
#include "bench/tbe_rows/rows.h"
#include "tests/support/temp_folder.h"

namespace recperf::bench {
namespace {

using testing::HasSubstr;

ModelSpec Small(int64_t bag_size = 3) {
  ModelSpec spec = GeneratedSpec({2, 256, 8, 4, bag_size}, ZipfIds(1.05), /*seed=*/1);
  spec.gpu = 1;
  return spec;
}

// Checks a benchmark and times each of its sides, as the harness does.
Counters Measured(Row& row) {
  row.Check();
  for (const Side side : SidesOf(row.Info(), /*baselines=*/true))
    EXPECT_GT(TimeSlice(row, side, std::max<int64_t>(row.Info().block, 1)), 0);
  return row.Report();
}

TEST(GpuTbeRows, HaveAJoinedBaselineACeilingAndWallTimes) {
  ModelSpec unpooled = Small(/*bag_size=*/1);
  unpooled.optimizer.kind = OptimizerKind::kAdam;
  for (TableSpec& table : unpooled.tables) table.table.pooling = Pooling::kNone;
  for (const auto& [spec, job] : {std::pair{Small(), DenseJob::kLookup},
                                  {Small(), DenseJob::kTrain},
                                  {unpooled, DenseJob::kTrain}}) {
    const auto row = DenseRow(BuildModel(spec), job, {.gpu = 1});
    const Counters counters = Measured(*row);
    EXPECT_THAT(row->Info().baseline, HasSubstr("one joined table"));
    EXPECT_THAT(row->Info().ceiling, HasSubstr("bare gather"));
    EXPECT_GT(counters.at("wall_speedup"), 0);
  }
}

TEST(GpuTbeRows, GoTableByTableWhereWidthsDiffer) {
  ModelSpec spec = Small();
  spec.tables[1].table.dim = 5;
  spec.weighted = true;
  const auto row = DenseRow(BuildModel(spec), DenseJob::kTrain, {.gpu = 1});
  Measured(*row);
  EXPECT_THAT(row->Info().baseline, HasSubstr("table by table"));
  EXPECT_EQ(row->Info().ceiling, "");
}

TEST(GpuTbeRows, NeverWaitForTheHeldStreamOnOurSide) {
  const auto row = DenseRow(BuildModel(Small()), DenseJob::kTrain, {.gpu = 1, .baselines = false});
  EXPECT_GT(Measured(*row).at("wall_seconds"), 0);
  EXPECT_THAT(row->Info().ours, HasSubstr("launch time left out"));
}

TEST(GpuTbeRows, SkipWhatDoesNotFit) {
  ModelSpec spec = Small();
  spec.tables[0].table.rows = int64_t{1} << 30;
  EXPECT_THAT([&] { DenseRow(BuildModel(spec), DenseJob::kLookup, {.gpu = 1}); },
              testing::ThrowsMessage<SkipRow>(HasSubstr("MiB of GPU memory; the GPU has 1024")));
}

TEST(GpuTbeRows, TrainOnSsd) {
  const TempFolder folder;
  FilledStores filled(folder.path(), /*keep=*/false);
  const auto row = SsdStepRow(BuildModel(Small()),
                              {.phase = Phase::kWarm, .baseline = false, .ceiling = false}, filled);
  EXPECT_GT(Measured(*row).at("step_p50_seconds"), 0);
}

}  // namespace
}  // namespace recperf::bench
