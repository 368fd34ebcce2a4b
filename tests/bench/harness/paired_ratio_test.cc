#include "bench/harness/paired_ratio.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <vector>

namespace recperf::stats {
namespace {

// The ranks are those of the sign test's table, at 5% for both tails.
TEST(MedianRatio, HasTheSignTestsInterval) {
  for (const auto& [count, rank] :
       {std::pair{6, 1}, {8, 1}, {9, 2}, {12, 3}, {20, 6}, {100, 40}, {10'000, 4902}}) {
    std::vector<double> numerators(count);
    std::iota(numerators.rbegin(), numerators.rend(), 1);
    const Ratio ratio = MedianRatio(numerators, std::vector<double>(count, 1));
    EXPECT_EQ(ratio.estimate, (count + 1) / 2.0);
    EXPECT_EQ(ratio.interval->low, rank) << count;
    EXPECT_EQ(ratio.interval->high, count + 1 - rank) << count;
  }
}

TEST(PairedRatio, OnePairHasNoInterval) {
  for (const auto estimate : {MedianRatio, RatioOfTotals}) {
    const Ratio ratio = estimate(std::vector{6.0}, std::vector{2.0});
    EXPECT_EQ(ratio.estimate, 3);
    EXPECT_FALSE(ratio.interval);
  }
}

TEST(PairedRatio, HoldsTheTruthNineteenTimesInTwentyOnADriftingMachine) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  std::lognormal_distribution<double> drift(0, 0.2);
  std::lognormal_distribution<double> noise(0, 0.1);
  constexpr int kTrials = 2000;
  for (const auto estimate : {MedianRatio, RatioOfTotals}) {
    for (const int pairs : {2, 4, 6, 50}) {
      int held = 0;
      for (int trial = 0; trial < kTrials; ++trial) {
        std::vector<double> theirs;
        std::vector<double> ours;
        for (int i = 0; i < pairs; ++i) {
          const double machine = drift(random);
          theirs.push_back(3 * machine * noise(random));
          ours.push_back(machine * noise(random));
        }
        const Ratio ratio = estimate(theirs, ours);
        ASSERT_LE(ratio.interval->low, ratio.estimate);
        ASSERT_GE(ratio.interval->high, ratio.estimate);
        held += ratio.interval->low <= 3 && 3 <= ratio.interval->high ? 1 : 0;
      }
      EXPECT_NEAR(static_cast<double>(held) / kTrials, 0.955, 0.025) << pairs;
    }
  }
}

}  // namespace
}  // namespace recperf::stats
