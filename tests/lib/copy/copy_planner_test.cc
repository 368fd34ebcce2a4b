#include "lib/copy/copy_planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "tests/kernels/copy_cases.h"

namespace recperf::test {
namespace {

// What a list means, run by run, without any kernel.
void Interpret(const CopyPlanner& planner) {
  const kernels::CopyList list = planner.list();
  for (int64_t i = 0; i < list.num_descs; ++i) {
    const kernels::CopyDesc& copy = list.descs[i];
    for (int64_t run = 0; run < (copy.end - kernels::CopyBegin(list, i)) / copy.run_bytes; ++run) {
      const auto at = kernels::LocateRun(list.dims + copy.first_dim, copy.num_dims, run);
      std::memcpy(copy.dst + at.dst, copy.src + at.src, copy.run_bytes);
    }
  }
}

// The bytes of a run, then the size of each outer dimension.
Sizes ShapeOfPlan(const CopyCase& copy) {
  CopyBatch batch;
  batch.Add(copy);
  const kernels::CopyList list = batch.planner().list();
  if (list.num_descs == 0) return {};
  Sizes shape{list.descs[0].run_bytes};
  for (int d = 0; d < list.descs[0].num_dims; ++d) shape.push_back(list.dims[d].size);
  return shape;
}

TEST(CopyPlanner, DropsEmptyCopies) {
  EXPECT_EQ(ShapeOfPlan({{0}, {1}, {1}, 4}), Sizes{});
  EXPECT_EQ(ShapeOfPlan({{3, 0, 2}, {1, 7, 9}, {2, 2, 1}, 4}), Sizes{});
  CopyPlanner planner;
  planner.AddContiguous(nullptr, nullptr, 0);
  EXPECT_EQ(planner.list().num_descs, 0);
}

TEST(CopyPlanner, MakesOneRunOfWhatIsDenseOnBothSides) {
  EXPECT_EQ(ShapeOfPlan({{}, {}, {}, 8}), Sizes{8});
  EXPECT_EQ(ShapeOfPlan({{2, 3, 4}, {12, 4, 1}, {12, 4, 1}, 4}), Sizes{96});
  EXPECT_EQ(ShapeOfPlan({{2, 3, 4}, {1, 8, 2}, {1, 8, 2}, 4}), Sizes{96});
  EXPECT_EQ(ShapeOfPlan({{1, 5, 1}, {77, 1, 0}, {3, 1, 9}, 2}), Sizes{10});
}

TEST(CopyPlanner, JoinsOuterDimensionsAndOrdersThemByDestination) {
  EXPECT_EQ(ShapeOfPlan({{2, 3, 4}, {18, 6, 1}, {12, 4, 1}, 4}), (Sizes{16, 6}));
  EXPECT_EQ(ShapeOfPlan({{2, 3}, {0, 0}, {3, 1}, 4}), (Sizes{4, 6}));
  EXPECT_EQ(ShapeOfPlan({{2, 3}, {1, 2}, {3, 1}, 4}), (Sizes{4, 3, 2}));
  EXPECT_EQ(ShapeOfPlan({{2, 3}, {3, 1}, {1, 2}, 4}), (Sizes{4, 2, 3}));
}

TEST(CopyPlanner, PlansWhatAPlainLoopCopies) {
  Random random(3);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int round = 0; round < 1000; ++round) {
    CopyBatch batch(random, Draw(random, 0, 5));
    Interpret(batch.planner());
    ASSERT_EQ(batch.BytesWritten(), batch.planner().bytes());
    ASSERT_TRUE(batch.Arrived());
  }
}

TEST(CopyPlanner, PacksAndUnpacksThroughTwoBuffers) {
  constexpr int64_t kGuardBytes = 64;
  Random random(4);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int round = 0; round < 500; ++round) {
    CopyBatch batch(random, Draw(random, 0, 5));
    const CopyPlanner& planner = batch.planner();
    const int64_t staged = planner.StagedBytes();
    ASSERT_LE(staged, planner.bytes() + 15 * planner.list().num_descs);
    std::vector<std::byte> sent(staged + kGuardBytes, std::byte{0xFF});
    Interpret(planner.Pack(sent.data()));
    ASSERT_EQ(std::count(sent.begin() + staged, sent.end(), std::byte{0xFF}), kGuardBytes);
    ASSERT_EQ(batch.BytesWritten(), 0);
    std::vector<std::byte> received(sent.begin(), sent.begin() + staged);
    std::ranges::fill(sent, std::byte{0});
    Interpret(planner.Unpack(received.data()));
    ASSERT_TRUE(batch.Arrived());
  }
}

}  // namespace
}  // namespace recperf::test
