// kernel_bench on the model of fake_gpus.h. Its checks are real there, and its times mean nothing.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bench/cuda/bare.h"
#include "bench/cuda/rig.h"

namespace recperf::bench {
namespace {

using testing::HasSubstr;

std::string OutputOf(const std::vector<std::string>& arguments) {
  testing::internal::CaptureStdout();
  EXPECT_EQ(KernelBench(arguments), 0);
  return testing::internal::GetCapturedStdout();
}

TEST(KernelBench, EveryCaseAgreesWithItsPlainLoop) {
  EXPECT_THAT(OutputOf({"--check"}), HasSubstr(" cases, 0 failed"));
}

TEST(KernelBench, TimesCeilingsAndSweeps) {
  for (const auto& [filter, line] : {std::pair{"lookup/one_hot", "rows_in_flight=4"},
                                     {"train/unpooled_adam", "update_blocks_per_sm=32"},
                                     {"copy/many_small", "its table in the launch"},
                                     {"sum/", "a bare read"},
                                     {"move_rows/", "mover_blocks=64"}}) {
    const std::string output = OutputOf({"--small", "--filter", filter});
    EXPECT_THAT(output, HasSubstr(line));
    EXPECT_THAT(output, HasSubstr("% of the ceiling"));
  }
}

TEST(KernelBench, RefusesBadUsageAndCountsAFailedCheck) {
  EXPECT_EQ(KernelBench({"--fast"}), 2);
  EXPECT_EQ(KernelBench({"--filter"}), 2);
  EXPECT_EQ(KernelBench({"--filter=nothing"}), 2);
  Rig rig(/*samples=*/0, /*small=*/true, "");
  rig.Run("wrong", [] { Expect(false, "this"); });
  EXPECT_EQ(rig.failures(), 1);
}

TEST(BareGather, LeavesTheRowsThatItRewritesUnchanged) {
  for (const int64_t floats : {4, 12, 128, 260}) {
    const GpuArray table(4 * floats * 70);
    FillPattern(table.data(), floats * 70, Precision::kFloat32, nullptr);
    std::vector<int64_t> rows(70);
    for (int64_t i = 0; i < 70; ++i)
      rows[i] = reinterpret_cast<int64_t>(table.data<float>() + i * floats);
    const GpuArray addresses(rows);
    BareGather(addresses.data<int64_t>(), 70, 4 * floats, /*rewrite=*/true, nullptr);
    const std::vector<float> values = table.Read<float>(0, floats * 70);
    for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], PatternAt(i));
  }
}

}  // namespace
}  // namespace recperf::bench
