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

// A row is one counter.
struct MapBacking : RowBacking {
  void Load(std::span<const RowKey> keys, std::span<std::byte* const> rows) override {
    const std::scoped_lock lock(mutex);
    for (size_t i = 0; i < keys.size(); ++i) *reinterpret_cast<int64_t*>(rows[i]) = values[keys[i]];
  }
  void Save(std::span<const RowKey> keys, std::span<std::byte* const> rows) override {
    std::this_thread::yield();  // lets a load that fails to wait for it overtake it
    const std::scoped_lock lock(mutex);
    if (full && !keys.empty()) throw IoError("the disk is full");
    for (size_t i = 0; i < keys.size(); ++i) values[keys[i]] = *reinterpret_cast<int64_t*>(rows[i]);
  }
  std::mutex mutex;
  std::map<RowKey, int64_t> values;
  bool full = false;
};

TEST(RowCache, LosesNoUpdateWithAnySettings) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    MapBacking backing;
    std::map<RowKey, int64_t> expected;
    RowCache cache(
        {static_cast<int64_t>(1 + random() % 30), static_cast<WriteBack>(seed % 2),
         static_cast<CachePolicy>(seed / 2 % 2), static_cast<int64_t>(seed % 3 * (random() % 15))},
        sizeof(int64_t), backing);
    std::deque<std::pair<std::vector<int64_t>, RowCache::Ticket>> in_flight;
    for (int step = 0; step < 100; ++step) {
      std::vector<int64_t> ids(random() % 25);
      for (int64_t& id : ids) id = static_cast<int64_t>(random() % 50);
      in_flight.emplace_back(ids, cache.Request(std::array{IdRun{7, ids}}));
      if (in_flight.size() <= seed % 5) continue;

      const auto& [batch, ticket] = in_flight.front();
      const int64_t change = random() % 4 == 0 ? 0 : 1;
      cache.Await(ticket);
      if (random() % 10 == 0) cache.Flush();
      for (size_t i = 0; i < batch.size(); ++i) {
        int64_t& row = reinterpret_cast<int64_t*>(cache.rows())[ticket.slots[i]];
        int64_t& wanted = expected[{7, batch[i]}];
        ASSERT_EQ(row, wanted);
        wanted = row += change;
      }
      if (change != 0) cache.MarkDirty(ticket);
      cache.Release(ticket);
      in_flight.pop_front();
    }
    cache.Flush();
    for (const auto& [key, value] : expected) ASSERT_EQ(backing.values[key], value);
  }
}

TEST(RowCache, AFailedWriteBackReachesTheCallerAndStays) {
  MapBacking backing;
  backing.full = true;
  RowCache cache({1, WriteBack::kEveryVictim}, sizeof(int64_t), backing);
  for (const int64_t id : {1, 2}) cache.Release(cache.Request(std::array{IdRun{0, {&id, 1}}}));
  EXPECT_THROW(cache.Drain(), IoError);
  EXPECT_THROW(cache.Flush(), IoError);
}

}  // namespace
}  // namespace recperf::internal
