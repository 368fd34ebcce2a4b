#include "tools/trace_tool/trace_summary.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <list>
#include <map>

#include "bench/workload/id_generator.h"

namespace recperf {
namespace {

using testing::HasSubstr;

int64_t SimulateLru(const std::vector<int64_t>& ids, size_t cache_rows) {
  std::list<int64_t> cache;
  int64_t hits = 0;
  for (const int64_t id : ids) {
    hits += static_cast<int64_t>(cache.remove(id));
    cache.push_front(id);
    if (cache.size() > cache_rows) cache.pop_back();
  }
  return hits;
}

TEST(LruCurve, AgreesWithARealCacheOfEverySize) {
  for (const int64_t rows : {1, 2, 7, 60}) {
    std::vector<int64_t> ids(2000);
    bench::MakeZipfIds(rows, 0.8, 1)->Fill(ids);
    const LruCurve curve(ids, rows);
    for (int64_t size = 0; size <= rows + 1; ++size) {
      ASSERT_EQ(curve.Hits(size), SimulateLru(ids, size)) << size << " of " << rows;
    }
  }
}

bench::Trace ThreeTables() {
  return {.rows = 4,
          .bags = 2,
          .tables = {{"a\x1b\"", {0, 1, 1, 0}, {0, 3, 4}, 2},
                     {"b", {0, 0}, {0, 1, 2}, 1},
                     {"empty", {}, {0, 0, 0}, 0}}};
}

TEST(TraceSummary, SharesOneCacheBetweenTablesBagByBag) {
  const TraceSummary summary = Summarize(ThreeTables());
  EXPECT_EQ(summary.all.ids, 6);
  EXPECT_EQ(summary.all.unique_ids, 3);
  EXPECT_EQ(summary.tables[0].longest_bag, 3);
  for (const CachePoint& point : summary.all.lru) {
    EXPECT_EQ(point.hits, SimulateLru({0, 1, 1, 2, 0, 2}, point.cache_rows)) << point.percent;
  }
  EXPECT_EQ(summary.all.lru.back().cache_rows, 3);
}

// Tries every choice of victims. A set of rows is a mask.
int64_t MostHits(const std::vector<unsigned>& batches, int cache_rows) {
  std::map<unsigned, int64_t> hits_by_content{{0, 0}};
  for (const unsigned batch : batches) {
    std::map<unsigned, int64_t> next;
    for (const auto& [cached, hits] : hits_by_content) {
      for (unsigned kept = 0; kept <= cached; ++kept) {
        const unsigned after = (kept & cached) | batch;
        if (after != batch && std::popcount(after) > cache_rows) continue;
        next[after] = std::max(next[after], hits + std::popcount(cached & batch));
      }
    }
    hits_by_content = next;
  }
  int64_t most = 0;
  for (const auto& [cached, hits] : hits_by_content) most = std::max(most, hits);
  return most;
}

TEST(PolicyCurves, FindTheBestThatAnyChoiceOfVictimsGives) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const auto batch_size = static_cast<int64_t>(1 + seed % 3);
    bench::TraceTable table{.ids = std::vector<int64_t>(36), .offsets = {0}, .unique_ids = 7};
    bench::MakeZipfIds(7, 0.5, seed)->Fill(table.ids);
    std::vector<unsigned> batches(36 / batch_size);
    for (int64_t i = 0; i < 36; ++i) {
      batches[i / batch_size] |= 1U << table.ids[i];
      table.offsets.push_back(i + 1);
    }
    for (const int rows : {1, 2, 4}) {
      const PolicyHits hits =
          HitsOfPolicies({.bags = 36, .tables = {table}}, batch_size, {rows})[0];
      EXPECT_EQ(hits.best, MostHits(batches, rows)) << seed << " with " << rows;
      EXPECT_GE(hits.best, std::max(hits.lru, hits.frequency));
      if (batch_size == 1) {
        EXPECT_EQ(hits.lru, SimulateLru(table.ids, rows));
      }
    }
  }
}

TEST(TraceSummary, KeepsNamesAsText) {
  const TraceSummary summary = Summarize(ThreeTables());
  EXPECT_THAT(ToText(summary), HasSubstr("a\\x1b\" "));
  EXPECT_THAT(ToText(summary), HasSubstr("100%             3     50.0%"));
  EXPECT_THAT(
      ToJson(summary),
      HasSubstr("\"name\": \"a\\u001b\\\"\",\n      \"ids\": 4,\n      \"unique_ids\": 2,"));
}

}  // namespace
}  // namespace recperf
