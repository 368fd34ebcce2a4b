#include "tools/gate/stats/two_sample.h"

#include <gmock/gmock.h>

#include <bit>
#include <random>

namespace recperf::stats {
namespace {

using Samples = std::vector<double>;

TEST(MannWhitney, AgreesWithCountingEveryOrdering) {
  constexpr int kAll = 11;
  std::vector<std::pair<int, double>> u_and_p;
  for (unsigned mask = 0; mask < 1U << kAll; ++mask) {
    if (std::popcount(mask) != 4) continue;
    Samples a;
    Samples b;
    int u = 0;
    for (int i = 0; i < kAll; ++i) {
      (mask >> i & 1 ? a : b).push_back(i + 1);
      if (mask >> i & 1) u += static_cast<int>(b.size());
    }
    u_and_p.emplace_back(std::abs(u - 14), MannWhitney(a, b).p);
  }
  for (const auto& [distance, p] : u_and_p) {
    double as_far = 0;
    for (const auto& other : u_and_p) as_far += other.first >= distance;
    EXPECT_NEAR(p, as_far / 330, 1e-12);
  }
}

TEST(MannWhitney, KnowsItsLimits) {
  EXPECT_EQ(LeastMannWhitneyP(1, 1), 1);
  EXPECT_DOUBLE_EQ(LeastMannWhitneyP(3, 3), 0.1);
  EXPECT_DOUBLE_EQ(LeastMannWhitneyP(30, 30), 2 / 118264581564861424.0);
  EXPECT_EQ(MannWhitney(Samples(9, 1), Samples(9, 1)).p, 1);
  EXPECT_EQ(MannWhitney(Samples(90, 1), Samples(90, 1)).p, 1);
  EXPECT_FALSE(MannWhitney(Samples{1, 2, 3}, Samples{4, 5, 6}).ratio);
}

TEST(TwoSample, IntervalsCoverTheTrueRatio) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  std::lognormal_distribution<double> noise(0, 0.1);
  for (const int count : {8, 50}) {
    int misses[3] = {};
    for (int trial = 0; trial < 2000; ++trial) {
      Samples a(count);
      Samples b(count + 2);
      for (double& value : a) value = noise(random);
      for (double& value : b) value = 1.3 * noise(random);
      const RatioTest tests[] = {MannWhitney(a, b), WelchOfLogs(a, b),
                                 Welch(Summarize(a), Summarize(b))};
      for (int i = 0; i < 3; ++i)
        misses[i] += tests[i].ratio->low > 1.3 || tests[i].ratio->high < 1.3;
    }
    for (const int missed : misses) EXPECT_NEAR(missed, 100, 35) << count;
  }
}

TEST(Welch, MatchesTheTable) {
  // t = 2.101 with 18 degrees of freedom is the two-sided 5% point.
  EXPECT_NEAR(Welch({10, std::sqrt(5), 10}, {12.101, std::sqrt(5), 10}).p, 0.05, 1e-4);
  EXPECT_EQ(Welch({1, NAN, 1}, {2, 1, 10}).p, 1);
}

TEST(Holm, StepsDownAndStaysMonotone) {
  EXPECT_THAT(HolmAdjust(Samples{0.04, 0.01, 0.03, 0.6}),
              ::testing::Pointwise(::testing::DoubleEq(), Samples{0.09, 0.04, 0.09, 0.6}));
}

}  // namespace
}  // namespace recperf::stats
