// The stopping rule's error rates, on made-up pairs.

#include "tools/gate/ab/evidence.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "tools/gate/ab/ledger.h"

namespace recperf::lockstep {
namespace {

using verdict::Verdict;

constexpr int kTrials = 1000;
constexpr int kMostPairs = 40;

enum class Noise { kNormal, kHeavyTails, kTwoLayouts };

class Simulation : public ::testing::TestWithParam<Noise> {
 protected:
  // One process's log time, with a deviation near 1.
  double Process() {
    if (GetParam() == Noise::kHeavyTails) return std::student_t_distribution<>(3)(random_) / 1.7;
    const double normal = std::normal_distribution<>()(random_);
    if (GetParam() == Noise::kNormal) return normal;
    return 0.5 * normal + (random_() % 5 == 0 ? 2 : 0);
  }

  // Adds pairs until the row is decided, as ab does.
  verdict::RowVerdict Row(double change, double spread, double threshold, int rows) {
    Evidence evidence(threshold, rows);
    while (!evidence.Decided() && evidence.Pairs() < kMostPairs) {
      evidence.Add(std::log1p(change) + spread * (Process() - Process()) / std::numbers::sqrt2, 1);
    }
    verdict::RowVerdict row;
    evidence.Judge(&row);
    return row;
  }

  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): repeatable
};

// A threshold of zero is the worst case: nothing but the interval holds an alarm back.
TEST_P(Simulation, FalseAlarmsStayWithinTheErrorAcrossRowsAndLooks) {
  constexpr int kRows = 8;
  int alarms = 0;
  for (int trial = 0; trial < kTrials / 2; ++trial) {
    bool alarm = false;
    for (int i = 0; i < kRows; ++i) alarm |= Row(0, 0.05, 0, kRows).verdict == Verdict::kRegression;
    alarms += alarm;
  }
  EXPECT_LE(alarms, kError * kTrials / 2);
  EXPECT_GT(alarms, 0);
}

TEST_P(Simulation, ARowJustAboveTheThresholdRarelyPasses) {
  int passes = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    passes += Row(0.0501, 0.03, 0.05, 8).verdict > Verdict::kInconclusive;
  }
  EXPECT_LE(passes, kError * kTrials);
}

TEST_P(Simulation, DecidesClearRowsInFewPairs) {
  int64_t pairs = 0;
  int right = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const verdict::RowVerdict same = Row(0, 0.015, 0.05, 10);
    pairs += same.base_count;
    right += same.verdict == Verdict::kUnchanged;
    right += Row(0.1, 0.015, 0.05, 10).verdict == Verdict::kRegression;
  }
  EXPECT_GE(right, 1.99 * kTrials);
  EXPECT_LE(pairs, 6 * kTrials);
}

INSTANTIATE_TEST_SUITE_P(, Simulation,
                         ::testing::Values(Noise::kNormal, Noise::kHeavyTails, Noise::kTwoLayouts));

TEST(Ledger, DropsDecidedRowsAndMakesDearOnesWait) {
  const std::vector<std::string> names = {"clear", "noisy", "dear"};
  Ledger ledger({names, names}, {});
  const std::vector<Entry*> all = ledger.NextRows(60);
  ASSERT_EQ(all.size(), 3);
  for (const double noise : {-0.5, 0.0, 0.5}) {
    all[0]->evidence[0].Add(0, 1);
    all[1]->evidence[0].Add(noise, 1);
  }
  all[1]->Charge(0.1);
  all[2]->Charge(5);
  EXPECT_EQ(ledger.NextRows(60), std::vector{all[1]});
  all[1]->spent_seconds = 30;
  EXPECT_EQ(ledger.NextRows(60), std::vector{all[2]});
  EXPECT_EQ(ledger.NextRows(10), std::vector{all[1]});
}

}  // namespace
}  // namespace recperf::lockstep
