// The GPU rows' host code, on the model of fake_gpus.h. The times it gives mean nothing.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bench/gather_rows/cases.h"

namespace recperf::bench {
namespace {

using testing::HasSubstr;

constexpr int kHost = -1;

// Checks a row and times each of its sides, as the harness does.
std::unique_ptr<Row> Measured(std::vector<int> sources, int target, bool hold = true) {
  std::unique_ptr<Row> row =
      AllToOneRow({.shapes = ParseShapes("4x6,4x6,4x6,2x3x4,0,scalar", "-,9x1,1x4,-,-,-"),
                   .sources = std::move(sources),
                   .target = target,
                   .hold_stream = hold});
  row->Check();
  for (const Side side : {Side::kOurs, Side::kBaseline, Side::kCeiling}) {
    EXPECT_GT(row->Time(side, 2), 0);
  }
  return row;
}

TEST(GpuRows, KeepLaunchTimeApartOnOneGpu) {
  const auto row = Measured({1}, 1);
  EXPECT_THAT(row->Info().ours, HasSubstr("launch time left out"));
  EXPECT_EQ(row->Count().at("launches"), 1);
  const Counters counters = row->Report();
  EXPECT_GT(counters.at("launch_seconds"), 0);
  EXPECT_GT(counters.at("baseline_launch_seconds"), 0);
  EXPECT_THAT(Measured({1}, 1, /*hold=*/false)->Info().ours, HasSubstr("launch time included"));
}

TEST(GpuRows, TryForeachCopyAndAGraphByBothClocks) {
  const auto row = AllToOneRow({.shapes = ParseShapes("3*4x6", ""), .sources = {1}, .target = 1});
  row->Check();
  for (const Side side : {Side::kOurs, Side::kBaseline}) {
    row->Prepare(side, 1);
    row->Time(side, 1);
  }
  EXPECT_THAT(row->Info().baseline, HasSubstr("the fastest of 3 ways"));
  const Counters counters = row->Report();
  for (const std::string way : {"foreach_copy", "graph"}) {
    EXPECT_GT(counters.at("speedup_over_" + way), 0);
    EXPECT_LE(counters.at("wall_speedup"), counters.at("wall_speedup_over_" + way));
  }
}

TEST(GpuRows, CountHostWorkInATransferWithTheHost) {
  for (const auto& row : {Measured({kHost}, 0), Measured({0}, kHost)}) {
    EXPECT_THAT(row->Info().ours, HasSubstr("launch time included"));
    EXPECT_THAT(row->Info().ceiling, HasSubstr("pinned"));
  }
}

TEST(GpuRows, GiveEachSourcesRouteAndRate) {
  EXPECT_THAT(Measured({0, 1}, 0)->Info().ours, HasSubstr("launch time left out"));
  const auto row = Measured({0, 1, 2}, 0);
  EXPECT_THAT(row->Info().ours, HasSubstr("cuda:0 local, cuda:1 peer, cuda:2 via host"));
  for (const char* gpu : {"gpu0", "gpu1", "gpu2"}) {
    EXPECT_GT(row->Report().at(std::string(gpu) + "_bytes_per_second"), 0);
  }
}

TEST(GpuRows, SkipAGpuThatIsMissing) {
  EXPECT_THAT([] { Measured({0, 7}, 0); }, testing::ThrowsMessage<SkipRow>(HasSubstr("no cuda:7")));
}

}  // namespace
}  // namespace recperf::bench
