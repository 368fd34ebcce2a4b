#include "bench/workload/id_generator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <limits>
#include <vector>

#include "lib/core/error.h"

namespace recperf::bench {
namespace {

using Ids = std::vector<int64_t>;

Ids Draw(IdGenerator& generator, int64_t count) {
  Ids ids(count);
  generator.Fill(ids);
  return ids;
}

std::vector<int32_t> Count(const Ids& ids, int64_t rows) {
  std::vector<int32_t> counts(rows);
  for (const int64_t id : ids) ++counts.at(id);
  return counts;
}

std::unique_ptr<IdGenerator> Make(int kind, int64_t rows, uint64_t seed) {
  if (kind == 0) return MakeUniformIds(rows, seed);
  return kind == 1 ? MakeZipfIds(rows, 1.05, seed) : MakeReuseIds(rows, MetaReuse2021(), seed);
}

class EveryGenerator : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Kinds, EveryGenerator, testing::Values(0, 1, 2));

TEST_P(EveryGenerator, StaysInsideTablesOfAnySize) {
  for (const int64_t rows : Ids{1, 2, 3, 7, 64, 65, 1000, std::numeric_limits<int64_t>::max()}) {
    const auto [least, most] = std::ranges::minmax(Draw(*Make(GetParam(), rows, 1), 50'000));
    EXPECT_GE(least, 0) << rows;
    EXPECT_LT(most, rows);
    EXPECT_GE(most, rows / 2);
  }
  EXPECT_THROW(Make(GetParam(), 0, 1), InputError);
}

TEST_P(EveryGenerator, DependsOnTheSeedAndNotOnBatching) {
  const Ids whole = Draw(*Make(GetParam(), 100, 7), 5050);
  const auto generator = Make(GetParam(), 100, 7);
  Ids pieces;
  for (int size = 0; size <= 100; ++size) {
    std::ranges::copy(Draw(*generator, size), std::back_inserter(pieces));
  }
  EXPECT_EQ(pieces, whole);
  EXPECT_NE(Draw(*Make(GetParam(), 100, 8), 5050), whole);
}

// Stored baselines of exact counters hold only while these streams stay as they are.
TEST_P(EveryGenerator, KeepsItsStream) {
  const Ids known[] = {{749748, 372393, 40726}, {948546, 659213, 349259}, {384529, 303381, 12107}};
  const Ids ids = Draw(*Make(GetParam(), 1'000'000, 1), 10'000);
  EXPECT_EQ((Ids{ids[0], ids[1], ids.back()}), known[GetParam()]);
}

TEST(UniformIds, DrawsEveryRowEquallyOften) {
  for (const int32_t count : Count(Draw(*MakeUniformIds(100, 1), 1'000'000), 100)) {
    EXPECT_NEAR(count, 10'000, 500);
  }
}

TEST(ZipfIds, FollowsFbgemmsLawWithHeavyHitters) {
  const ZipfLaw law{.alpha = 2, .offset = 0.5, .heavy_hitters = {0.4, 0.3}};
  std::vector<int32_t> counts = Count(Draw(*MakeZipfIds(5, law, 1), 1'000'000), 5);
  std::ranges::sort(counts, std::greater<>());
  const double rest = 0.3 / (1 / 6.25 + 1 / 12.25 + 1 / 20.25);
  const double shares[] = {0.4, 0.3, rest / 6.25, rest / 12.25, rest / 20.25};
  for (size_t rank = 0; rank < 5; ++rank) EXPECT_NEAR(counts[rank], 1e6 * shares[rank], 2000);
  EXPECT_EQ(Draw(*MakeZipfIds(1, law, 1), 9), Ids(9, 0));
}

TEST(ZipfIds, MatchesTheExactDistribution) {
  constexpr int64_t kRows = 1000;
  constexpr int64_t kDraws = 2'000'000;
  for (const double alpha : {0.3, 1.0, 1.05, 2.0}) {
    std::vector<int32_t> counts = Count(Draw(*MakeZipfIds(kRows, alpha, 1), kDraws), kRows);
    std::ranges::sort(counts, std::greater<>());
    double total = 0;
    for (int rank = 1; rank <= kRows; ++rank) total += std::pow(rank, -alpha);
    double expected = 0;
    double seen = 0;
    for (int rank = 1; rank <= kRows; ++rank) {
      expected += std::pow(rank, -alpha) / total;
      seen += static_cast<double>(counts[rank - 1]) / kDraws;
      ASSERT_NEAR(seen, expected, 0.0012) << "alpha " << alpha << ", rank " << rank;
    }
  }
}

TEST(ZipfIds, SharesScatteredHotIdsBetweenSeeds) {
  constexpr int64_t kRows = 100'000;
  const auto hot_ids = [](uint64_t seed) {
    const std::vector<int32_t> counts = Count(Draw(*MakeZipfIds(kRows, 2, seed), 100'000), kRows);
    Ids hot;
    for (int64_t id = 0; id < kRows; ++id) {
      if (counts[id] > 2000) hot.push_back(id);
    }
    return hot;
  };
  const Ids hot = hot_ids(1);
  ASSERT_EQ(hot.size(), 5);
  EXPECT_EQ(hot_ids(2), hot);
  EXPECT_GT(hot.back() - hot.front(), kRows / 4);
}

TEST(ZipfIds, RefusesExponentsThatAreNotPositive) {
  for (const double alpha : {0.0, -1.0, std::nan(""), HUGE_VAL}) {
    EXPECT_THROW(MakeZipfIds(10, alpha, 1), InputError) << alpha;
  }
}

void ExpectMetaReuse(const std::vector<int32_t>& counts, double tolerance, int64_t hottest) {
  const ReuseHistogram meta = MetaReuse2021();
  std::vector<double> ids(meta.buckets.size());
  std::vector<double> distinct(meta.buckets.size());
  double all_ids = 0;
  double all_distinct = 0;
  for (const int32_t count : counts) {
    if (count == 0) continue;
    size_t bucket = 0;
    while (count > meta.buckets.at(bucket).max_count) ++bucket;
    ids[bucket] += count;
    all_ids += count;
    ++distinct[bucket];
    ++all_distinct;
  }
  double id_error = 0;
  double distinct_error = 0;
  for (size_t i = 0; i < ids.size() && meta.buckets[i].max_count <= hottest; ++i) {
    id_error = std::max(id_error, std::abs(ids[i] / all_ids - meta.buckets[i].id_share));
    distinct_error = std::max(
        distinct_error, std::abs(distinct[i] / all_distinct - meta.buckets[i].distinct_share));
  }
  std::cout << all_distinct << " distinct ids, mean reuse " << all_ids / all_distinct
            << ", worst share error " << id_error << " (ids), " << distinct_error
            << " (distinct ids)\n";
  EXPECT_LT(id_error, tolerance);
  EXPECT_LT(distinct_error, tolerance);
  EXPECT_NEAR(all_ids / all_distinct, 6.9, 0.05);
}

TEST(ReuseIds, ReproducesBothHistogramsInEveryWindow) {
  constexpr int64_t kRows = 2'000'000;
  const auto generator = MakeReuseIds(kRows, MetaReuse2021(), 3);
  const std::vector<int32_t> first = Count(Draw(*generator, kReuseWindow), kRows);
  const std::vector<int32_t> second = Count(Draw(*generator, kReuseWindow), kRows);
  ExpectMetaReuse(first, 0.003, 65536);
  ExpectMetaReuse(second, 0.003, 65536);
  for (int64_t id = 0; id < kRows; ++id) {
    ASSERT_EQ(second[id], first[id] > 1 ? first[id] : std::min(second[id], 1 - first[id])) << id;
  }
}

TEST(ReuseIds, ShortensTheWindowForASmallTable) {
  constexpr int64_t kRows = 100'000;
  const Ids ids = Draw(*MakeReuseIds(kRows, MetaReuse2021(), 3), kRows * 69 / 10);
  ExpectMetaReuse(Count(ids, kRows), 0.01, 2048);
}

TEST(ReuseIds, FollowsOtherHistograms) {
  const ReuseHistogram fours{{{1, 3, 0, 0}, {4, 4, 1, 1}}, 4};
  for (const int32_t count : Count(Draw(*MakeReuseIds(50, fours, 1), 200), 50)) EXPECT_EQ(count, 4);
  EXPECT_THROW(MakeReuseIds(50, ReuseHistogram{}, 1), InputError);
}

}  // namespace
}  // namespace recperf::bench
