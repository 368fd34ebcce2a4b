#include "lib/cache/row_cache.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "lib/core/error.h"

namespace recperf::internal {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Admission AdmitAndRelease(CacheDirectory& directory, const std::vector<int64_t>& ids,
                          bool dirty = false) {
  Admission admission = directory.Admit(std::array{IdRun{0, ids}});
  if (dirty) directory.MarkDirty(admission.pinned);
  directory.Release(admission.pinned);
  return admission;
}

TEST(CacheDirectory, EvictsTheLeastRecentlyUsedAndWritesBackOnlyDirtyRows) {
  CacheDirectory directory({2, WriteBack::kDirtyRows});
  AdmitAndRelease(directory, {1}, /*dirty=*/true);
  AdmitAndRelease(directory, {2});
  EXPECT_THAT(AdmitAndRelease(directory, {1, 1}).fills.keys, IsEmpty());
  EXPECT_THAT(AdmitAndRelease(directory, {3}).write_backs.keys, IsEmpty());  // evicts 2
  const Admission last = AdmitAndRelease(directory, {2});
  EXPECT_THAT(last.fills.keys, ElementsAre(RowKey{0, 2}));
  EXPECT_THAT(last.write_backs.keys, ElementsAre(RowKey{0, 1}));
}

TEST(CacheDirectory, CanWriteBackEveryVictim) {
  CacheDirectory directory({1, WriteBack::kEveryVictim});
  AdmitAndRelease(directory, {1});
  EXPECT_THAT(AdmitAndRelease(directory, {2}).write_backs.keys, ElementsAre(RowKey{0, 1}));
}

TEST(CacheDirectory, GivesOverflowSlotsBack) {
  CacheDirectory directory({2, WriteBack::kEveryVictim});
  EXPECT_THAT(AdmitAndRelease(directory, {5, 6, 7, 8, 5}).slots, ElementsAre(0, 1, 2, 3, 0));
  EXPECT_EQ(AdmitAndRelease(directory, {9}).write_backs.keys.size(), 3);
  for (int64_t id = 10; id < 1000; id += 4)
    AdmitAndRelease(directory, {id, id + 1, id + 2, id + 3});
  EXPECT_EQ(directory.num_slots(), 4);
}

TEST(CacheDirectory, ReadOnlyBatchesAreNeverWrittenBackAndNegativeIdsAreNoRows) {
  CacheDirectory directory({1, WriteBack::kEveryVictim});
  const std::vector<int64_t> ids{-1, 4, -1};
  const Admission read = directory.Admit(std::array{IdRun{0, ids}}, Access::kReadOnly);
  EXPECT_THAT(read.slots, ElementsAre(-1, 0, -1));
  directory.Release(read.pinned);
  EXPECT_THAT(AdmitAndRelease(directory, {2}).write_backs.keys, IsEmpty());
}

TEST(CacheDirectory, TheHostTierKeepsVictimsAndTheirDirt) {
  CacheDirectory directory({.rows = 1, .host_tier_rows = 1});
  AdmitAndRelease(directory, {1}, /*dirty=*/true);
  EXPECT_THAT(AdmitAndRelease(directory, {2}).write_backs.keys, IsEmpty());
  const Admission back = AdmitAndRelease(directory, {1});
  EXPECT_THAT(back.fills.keys, IsEmpty());
  EXPECT_EQ(back.promotions.slots.size(), 1);
  EXPECT_THAT(AdmitAndRelease(directory, {3}).tier_write_backs.keys, IsEmpty());  // drops 2
  EXPECT_THAT(AdmitAndRelease(directory, {4}).tier_write_backs.keys, ElementsAre(RowKey{0, 1}));
}

// How often 50 rows, used in turn between rows that never come back, miss in the end.
size_t LateMisses(CacheDirectory& directory, int64_t first_hot_row) {
  size_t misses = 0;
  for (int64_t round = 0; round < 400; ++round) {
    std::vector<int64_t> ids(50);
    std::iota(ids.begin(), ids.end(), first_hot_row);
    misses = AdmitAndRelease(directory, ids).fills.keys.size();
    for (int64_t scan = 0; scan < 3; ++scan) {
      std::iota(ids.begin(), ids.end(), (first_hot_row + 1) * 100'000 + round * 150 + scan * 50);
      AdmitAndRelease(directory, ids);
    }
  }
  return misses;
}

TEST(CacheDirectory, TheFrequencyPolicyOutlastsScansAndFollowsAChange) {
  CacheDirectory lru({.rows = 110});
  EXPECT_EQ(LateMisses(lru, 0), 50);
  CacheDirectory frequency({.rows = 110, .policy = CachePolicy::kFrequency});
  EXPECT_EQ(LateMisses(frequency, 0), 0);
  EXPECT_EQ(LateMisses(frequency, 50), 0);
}

// Belady's rule by a plain search, for batches of one id.
size_t FewestMisses(const std::vector<int64_t>& ids, size_t rows) {
  std::vector<int64_t> cached;
  size_t misses = 0;
  for (auto now = ids.begin(); now != ids.end(); ++now) {
    if (std::ranges::count(cached, *now) > 0) continue;
    ++misses;
    const auto next_use = [&](int64_t id) { return std::find(now, ids.end(), id); };
    if (cached.size() == rows) cached.erase(std::ranges::max_element(cached, {}, next_use));
    cached.push_back(*now);
  }
  return misses;
}

TEST(CacheDirectory, LookaheadMissesAsLittleAsAnyPolicyCan) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::mt19937_64 random(seed);
    const int64_t rows = 2 + static_cast<int64_t>(seed % 7);
    CacheDirectory directory({.rows = rows, .policy = CachePolicy::kLookahead});
    // Some batches are withdrawn first, so that the turns go round their circle.
    std::vector<int64_t> ids(kMostAnnouncedBatches);
    for (int64_t& id : ids) id = static_cast<int64_t>(random() % 14);
    const auto batch = [&](size_t i) { return std::array{IdRun{0, {&ids[i], 1}}}; };
    for (size_t i = 0; i < seed; ++i) directory.Announce(batch(i));
    for (size_t i = 0; i < seed; ++i) directory.Withdraw(batch(i));

    for (size_t i = 0; i < ids.size(); ++i) directory.Announce(batch(i));
    EXPECT_EQ(directory.num_slots(), 0);
    size_t misses = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      const Admission admission = directory.Admit(batch(i), Access::kTraining, Notice::kAnnounced);
      misses += admission.fills.keys.size();
      directory.Release(admission.pinned);
    }
    EXPECT_EQ(misses, FewestMisses(ids, rows)) << seed;
    EXPECT_EQ(directory.num_slots(), rows) << seed;
  }
}

TEST(CacheDirectory, AnAnnouncementKeepsACachedRowUntilItIsWithdrawn) {
  CacheDirectory directory({.rows = 2, .policy = CachePolicy::kLookahead});
  const std::vector<int64_t> one{1, -1, 1};
  AdmitAndRelease(directory, one, /*dirty=*/true);
  directory.Announce(std::array{IdRun{0, one}});
  for (const int64_t id : {2, 2, 3, 3, 3, 4, 4})
    EXPECT_THAT(AdmitAndRelease(directory, {id}).write_backs.keys, IsEmpty());
  directory.Withdraw(std::array{IdRun{0, one}});
  EXPECT_THAT(AdmitAndRelease(directory, {5}).write_backs.keys, ElementsAre(RowKey{0, 1}));
}

TEST(CacheDirectory, ForgetsRowsButRefillsThePinnedOnes) {
  CacheDirectory directory({.rows = 2, .host_tier_rows = 1});
  for (const int64_t id : {1, 2, 3}) AdmitAndRelease(directory, {id}, /*dirty=*/true);
  const int64_t pinned = 3;
  directory.Admit(std::array{IdRun{0, {&pinned, 1}}});
  const Traffic traffic = directory.Forget(std::vector<RowKey>{{0, 1}, {0, 2}, {0, 3}, {0, 4}});
  EXPECT_THAT(traffic.refills.keys, ElementsAre(RowKey{0, 3}));
  EXPECT_THAT(directory.TakeDirty().write_backs.keys, IsEmpty());
  EXPECT_EQ(AdmitAndRelease(directory, {1, 2}).fills.keys.size(), 2);
}

// Each word of a row is the same counter.
struct MapBacking : RowBacking {
  std::span<int64_t> Words(int64_t table, std::byte* row) const {
    return {reinterpret_cast<int64_t*>(row), sizes[table] / sizeof(int64_t)};
  }
  void Load(std::span<const RowKey> keys, std::span<std::byte* const> rows) override {
    const std::scoped_lock lock(mutex);
    for (size_t i = 0; i < keys.size(); ++i)
      std::ranges::fill(Words(keys[i].table, rows[i]), values[keys[i]]);
  }
  void Save(std::span<const RowKey> keys, std::span<std::byte* const> rows) override {
    std::this_thread::yield();  // lets a load that fails to wait for it overtake it
    const std::scoped_lock lock(mutex);
    if (full && !keys.empty()) throw IoError("the disk is full");
    for (size_t i = 0; i < keys.size(); ++i) values[keys[i]] = Words(keys[i].table, rows[i]).back();
  }
  void Erase(std::span<const RowKey> keys) override {
    for (const RowKey key : keys) values.erase(key);
  }

  std::vector<int64_t> sizes{8, 8, 8};
  std::mutex mutex;
  std::map<RowKey, int64_t> values;
  bool full = false;
};

TEST(RowCache, LosesNoUpdateWithAnySettings) {
  int64_t packings = 0;
  for (uint64_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto below = [&random](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    MapBacking backing;
    if (below(3) > 0) backing.sizes = {8, 24, 80};
    std::map<RowKey, int64_t> expected;
    RowCache cache({1 + below(30), static_cast<WriteBack>(seed % 2),
                    static_cast<CachePolicy>(seed / 2 % 2), below(3) * below(15), below(2000)},
                   backing.sizes, backing);
    std::deque<std::pair<std::vector<RowKey>, RowCache::Ticket>> in_flight;
    for (int step = 0; step < 100; ++step) {
      std::vector<RowKey> keys(below(25));
      std::vector<IdRun> runs;
      for (RowKey& key : keys) {
        key = {(step / 20 + below(5) / 4) % 3, below(30)};
        runs.push_back({key.table, {&key.id, 1}});
      }
      in_flight.emplace_back(keys, below(3) > 0
                                       ? cache.Request(runs)
                                       : cache.Fetch(runs, Access::kTraining, Notice::kNone));
      if (in_flight.size() <= seed % 5) continue;

      auto& [batch, ticket] = in_flight.front();
      const int64_t change = below(4) == 0 ? 0 : 1;
      cache.Await(ticket);
      if (below(10) == 0) cache.Flush();
      for (int64_t n = below(4); n > 0; --n) {
        const RowKey key{below(3), below(30)};
        cache.Erase({key});
        expected[key] = 0;
      }
      for (size_t i = 0; i < batch.size(); ++i) {
        int64_t& wanted = expected[batch[i]];
        for (int64_t& word : backing.Words(
                 batch[i].table, cache.rows() + cache.RowsOf(ticket)[i] * cache.stride())) {
          ASSERT_EQ(word, wanted);
          word += change;
        }
        wanted += change;
      }
      if (change != 0) cache.MarkDirty(ticket);
      cache.Release(ticket);
      in_flight.pop_front();
    }
    cache.Flush();
    for (const auto& [key, value] : expected) ASSERT_EQ(backing.values[key], value);
    packings += cache.packings();
  }
  EXPECT_GT(packings, 100);
}

TEST(RowCache, StaysWithinItsBytesWhenOneTableFollowsAnother) {
  MapBacking backing;
  backing.sizes = {8, 24, 80};
  RowCache cache({.rows = 10'000, .bytes = 24'000}, backing.sizes, backing);
  for (int64_t step = 0; step < 900; ++step) {
    std::vector<int64_t> ids(20);
    std::iota(ids.begin(), ids.end(), step * 20);
    cache.Release(cache.Request(std::array{IdRun{step / 150 % 3, ids}}));
  }
  EXPECT_THAT(cache.stats().peak_bytes, testing::AllOf(testing::Ge(24'000), testing::Le(26'000)));
}

TEST(RowCache, AFailedWriteBackReachesTheCallerAndStays) {
  MapBacking backing;
  backing.full = true;
  RowCache cache({1, WriteBack::kEveryVictim}, backing.sizes, backing);
  for (const int64_t id : {1, 2}) cache.Release(cache.Request(std::array{IdRun{0, {&id, 1}}}));
  EXPECT_THROW(cache.Drain(), IoError);
  EXPECT_THROW(cache.Flush(), IoError);
}

}  // namespace
}  // namespace recperf::internal
