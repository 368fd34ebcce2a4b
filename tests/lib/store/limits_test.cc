// What the stores may take in memory and on disk.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "lib/core/error.h"
#include "lib/store/back_ends.h"
#include "lib/store/row_store.h"
#include "tests/lib/store/store_util.h"
#include "tests/support/temp_folder.h"

namespace recperf::test {
namespace {

namespace fs = std::filesystem;

class StoreLimitsTest : public testing::Test {
 protected:
  std::unique_ptr<RowStore> Open(StoreKind kind, int64_t row_bytes) const {
    return OpenStore(Variant{.kind = kind}.Options(folder.path()), {row_bytes, 0});
  }

  std::vector<int64_t> FileSizes() const {
    std::vector<int64_t> sizes;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder.path())) {
      if (entry.is_regular_file()) sizes.push_back(static_cast<int64_t>(entry.file_size()));
    }
    return sizes;
  }

  TempFolder folder;
  std::mt19937_64 random{folder.path().string().size()};
};

class FewFilesTest : public StoreLimitsTest {
 protected:
  void SetUp() override {
    getrlimit(RLIMIT_NOFILE, &usual_);
    const rlimit few{1024, usual_.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  }
  void TearDown() override { setrlimit(RLIMIT_NOFILE, &usual_); }

  // Fills, changes and reopens a store of 16 MiB, and returns the number of its files.
  size_t FilesOfStore(int64_t file_bytes) {
    const std::vector<RowKey> all = SomeKeys(16 << 10);
    const StoreOptions options{.directory = folder.path(), .write_buffer_bytes = 4 << 20};
    const Batch first = AllSetTo(all, 1);
    Values live(first.begin(), first.end());
    {
      const auto store = internal::NewRocksDbStore(options, {1024, 0}, {}, file_bytes);
      Put(*store, first);
      store->Compact();
      Put(*store, RandomBatch(all, all.size(), random, live));
      store->Commit("");
    }
    EXPECT_EQ(Get(*internal::NewRocksDbStore(options, {1024, 0}, {}, file_bytes), all), live);
    return FileSizes().size();
  }

 private:
  rlimit usual_{};
};

TEST_F(FewFilesTest, AllFilesOfATerabyteCanBeOpen) {
  constexpr int64_t kScale = (int64_t{1} << 40) / (16 << 20);
  EXPECT_THAT(FilesOfStore(internal::kRocksDbFileBytes / kScale),
              testing::AllOf(testing::Gt(100), testing::Lt(512)));
}

TEST_F(FewFilesTest, AStoreMayHaveMoreFilesThanCanBeOpen) {
  EXPECT_GT(FilesOfStore(8 << 10), 1024);
}

TEST_F(StoreLimitsTest, DirectFilesTakeAtMostTwiceTheLiveBytes) {
  std::vector<RowKey> all = SomeKeys(12'000);
  auto store = Open(StoreKind::kDirect, 256);
  const int64_t live_bytes = std::ssize(all) * 256;
  Values live;
  for (int pass = 0; pass <= 5; ++pass) {
    std::ranges::shuffle(all, random);
    Put(*store, AllSetTo(all, pass));
    for (const RowKey& key : all) live[key] = pass;
    // Scattered writes leave no segment all dead, so rows must be moved.
    Put(*store, RandomBatch(all, 2 * all.size(), random, live));
    if (pass % 2 == 0) continue;
    store->Commit("");
    EXPECT_LE(store->stats().disk_bytes, 2 * live_bytes) << "pass " << pass;
  }
  EXPECT_GT(store->stats().compaction_bytes_written, 0);
  EXPECT_EQ(Get(*store, all), live);
  store.reset();
  const std::vector<int64_t> sizes = FileSizes();
  EXPECT_LE(std::reduce(sizes.begin(), sizes.end()), 2 * live_bytes);
}

TEST_F(StoreLimitsTest, DirectSpaceComesBackWhenASnapshotEnds) {
  const std::vector<RowKey> all = SomeKeys(4000);
  const auto store = Open(StoreKind::kDirect, 512);
  Put(*store, AllSetTo(all, 0));
  auto snapshot = store->TakeSnapshot();
  for (int pass = 1; pass <= 4; ++pass) Put(*store, AllSetTo(all, pass));
  store->Compact();
  const int64_t live_bytes = std::ssize(all) * 512;
  EXPECT_GT(store->stats().disk_bytes, 2 * live_bytes);
  snapshot.reset();
  store->Compact();
  EXPECT_LT(store->stats().disk_bytes, live_bytes * 11 / 10);
}

TEST_F(StoreLimitsTest, DirectIndexTakesAtMost24BytesARowAtEverySize) {
  const auto store = Open(StoreKind::kDirect, 8);
  const std::vector<RowKey> all = SomeKeys(600'000);
  constexpr int kStep = 20'000;
  for (auto next = all.begin(); next != all.end(); next += kStep) {
    Put(*store, AllSetTo({next, next + kStep}, 1));
    const StoreStats stats = store->stats();
    ASSERT_EQ(stats.live_rows, next + kStep - all.begin());
    ASSERT_GE(stats.index_bytes, 16 * stats.live_rows);
    // Its 64 tables are rounded up to whole pages, which counts only while it is small.
    ASSERT_LE(stats.index_bytes, 24 * std::max<int64_t>(stats.live_rows, 200'000));
  }
}

TEST_F(StoreLimitsTest, RocksDbIndexTakesAtMost8BytesARow) {
  const auto store =
      OpenStore({.directory = folder.path(), .write_buffer_bytes = 8 << 20}, {512, 16});
  const std::vector<RowKey> all = SomeKeys(60'000);
  for (auto next = all.begin(); next != all.end(); next += 5000) {
    Put(*store, AllSetTo({next, next + 5000}, 1));
  }
  store->Compact();
  EXPECT_LE(store->stats().index_bytes, 8 * std::ssize(all));
}

TEST_F(StoreLimitsTest, RocksDbWritesRisingIdsOnceButNotIntoEverMoreFiles) {
  const auto store = OpenStore(
      {.directory = folder.path(), .shards = 1, .write_buffer_bytes = 512 << 10}, {512, 0});
  std::vector<RowKey> all;
  const auto add = [&](int64_t count) {
    const int64_t first = std::ssize(all);
    for (int64_t id = first; id < first + count; ++id) all.push_back({0, id});
    Put(*store, AllSetTo({all.begin() + first, all.end()}, 1));
  };
  add(4000);
  store->Compact();
  EXPECT_EQ(store->stats().compaction_bytes_written, 0);
  add(60'000);  // 140 times the half buffer
  store->Drain();
  EXPECT_LT(FileSizes().size(), 70);
  EXPECT_EQ(ListedKeys(*store, 1), all);
}

TEST_F(StoreLimitsTest, ManySmallSegmentsAreMerged) {
  const std::vector<RowKey> all = SomeKeys(400);
  const auto store = Open(StoreKind::kDirect, 512);
  Values live;
  for (const RowKey& key : all) {
    Put(*store, {{key, live[key] = key.id}});
    store->Compact();  // closes a segment, as a commit does
  }
  EXPECT_LT(FileSizes().size(), 270);
  EXPECT_EQ(Get(*store, all), live);
}

TEST_F(StoreLimitsTest, TooManyTablesAreRefusedAndNothingIsLost) {
  const auto store = Open(StoreKind::kDirect, 8);
  Batch batch(1 << 18);
  for (int64_t table = 0; table < std::ssize(batch); ++table) batch[table] = {{table, 0}, 1};
  EXPECT_THAT([&] { Put(*store, batch); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("at most 262143 tables")));
  Put(*store, {{{0, 1}, 2}});
  EXPECT_EQ(Get(*store, {{0, 0}, {0, 1}}), (Values{{{0, 1}, 2}}));
}

}  // namespace
}  // namespace recperf::test
