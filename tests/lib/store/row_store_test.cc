// The contract that every kind of store keeps.

#include "lib/store/row_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <fstream>
#include <future>
#include <random>
#include <ranges>
#include <thread>

#include "lib/core/error.h"
#include "tests/lib/store/store_util.h"
#include "tests/support/temp_folder.h"

namespace recperf::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr RowFormat kFormat{512, 16};

class RowStoreTest : public testing::TestWithParam<Variant> {
 protected:
  std::unique_ptr<RowStore> Open(RowFormat format = kFormat) const {
    return OpenStore(options, format, sizes);
  }

  RowSizes sizes;
  TempFolder folder;
  StoreOptions options = GetParam().Options(folder.path() / "store");
  std::mt19937_64 random{GetParam().name.size()};
};

TEST_P(RowStoreTest, TellsTablesAndExtremeIdsApart) {
  auto store = Open();
  Put(*store, {{{0, 0}, 1}, {{1, 0}, 2}, {{UINT32_MAX, INT64_MAX}, 3}, {{0, 0}, 4}});
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(Get(*store, {{1, 0}, {0, 1}, {UINT32_MAX, INT64_MAX}, {0, 0}, {1, 0}, {7, 0}}),
              (Values{{{0, 0}, 4}, {{1, 0}, 2}, {{UINT32_MAX, INT64_MAX}, 3}}));
    store->Commit(std::string("any\0bytes", 9));
    store.reset();
    store = Open();
  }
  EXPECT_EQ(store->metadata(), std::string("any\0bytes", 9));
}

TEST_P(RowStoreTest, RefusesBadArgumentsAndChangesNothing) {
  const auto store = Open();
  Put(*store, {});
  EXPECT_EQ(Get(*store, {}), Values{});
  EXPECT_THROW(Put(*store, {{{0, 1}, 1}, {{0, -1}, 1}}), InputError);
  EXPECT_THROW(Get(*store, {{int64_t{1} << 32, 0}}), InputError);
  EXPECT_THROW(store->Write(SomeKeys(1), {}), InputError);
  options.directory = folder.path() / "other";
  const auto other = Open();
  EXPECT_THROW(Get(*store, {{0, 1}}, other->TakeSnapshot().get()), InputError);
  store->Commit("");
  EXPECT_EQ(Get(*store, {{0, 1}}), Values{});
}

TEST_P(RowStoreTest, FollowsAMapThroughSnapshotsCommitsCompactionAndReopening) {
  const std::vector<RowKey> all = SomeKeys(2000);
  Values live;
  Values committed;
  sizes = {{1, 68}};
  auto store = Open();
  std::vector<std::pair<std::unique_ptr<RowStore::Snapshot>, Values>> snapshots;
  for (int round = 1; round <= 24; ++round) {
    Put(*store, RandomBatch(all, random() % 2500, random, live));
    std::vector<RowKey> erased(round < 6 ? 0 : random() % 1500);
    for (RowKey& key : erased) live.erase(key = all[random() % all.size()]);
    store->Erase(erased);
    if (round % 5 == 0) store->Compact();
    if (round % 4 == 0) {
      store->Commit(std::to_string(round));
      committed = live;
    }
    if (round % 7 == 3) {
      for (const auto& [snapshot, seen] : snapshots) {
        ASSERT_EQ(Get(*store, all, snapshot.get()), seen) << "round " << round;
      }
      snapshots.clear();
      store.reset();
      store = Open();
      live = committed;
      ASSERT_EQ(store->metadata(), round < 4 ? "" : std::to_string(round / 4 * 4));
    }
    if (round % 3 == 1) snapshots.emplace_back(store->TakeSnapshot(), live);
    ASSERT_EQ(Get(*store, all), live) << "round " << round;
    ASSERT_TRUE(std::ranges::equal(ListedKeys(*store, 3), std::views::keys(live))) << round;
  }
}

TEST_P(RowStoreTest, ASnapshotOfTheFirstWritesOutlastsCompaction) {
  const std::vector<RowKey> all = SomeKeys(40);
  const auto store = Open();
  const auto empty = store->TakeSnapshot();
  options.directory = folder.path() / "other";
  const auto other = Open();
  const Batch first = AllSetTo(all, 1);
  for (RowStore* one : {store.get(), other.get()}) {
    Put(*one, first);
    const auto snapshot = one->TakeSnapshot();
    Put(*one, AllSetTo(all, 2));
    one->Erase(std::span(all).first(20));
    one->Compact();
    EXPECT_EQ(Get(*one, all, snapshot.get()), Values(first.begin(), first.end()));
  }
  EXPECT_EQ(Get(*store, all, empty.get()), Values{});
}

TEST_P(RowStoreTest, HoldsRowsOfAnySize) {
  for (const int64_t bytes : {9, 4096, 70'001, 1 << 20}) {
    options.directory = folder.path() / std::to_string(bytes);
    const std::vector<RowKey> all = SomeKeys(std::min<int64_t>((3 << 20) / bytes, 15'000));
    Values live;
    const auto store = Open({bytes, bytes / 8});
    Put(*store, RandomBatch(all, 2 * all.size(), random, live));
    store->Compact();
    EXPECT_EQ(Get(*store, all), live) << bytes << " bytes";
  }
}

TEST_P(RowStoreTest, OtherThreadsReadWhileWritingGoesOn) {
  const std::vector<RowKey> all = SomeKeys(1500);
  const auto store = Open();
  Values live;
  Put(*store, RandomBatch(all, all.size(), random, live));
  const Values seen = live;
  std::atomic<bool> done = false;
  auto of_snapshot = std::async(std::launch::async, [&, snapshot = store->TakeSnapshot()] {
    bool same = true;
    while (!done && same) same = Get(*store, all, snapshot.get()) == seen;
    return same;
  });
  // Get itself checks that no row is half old and half new.
  auto of_latest = std::async(std::launch::async, [&] {
    bool none_lost = true;
    while (!done && none_lost) {
      none_lost = Get(*store, all).size() >= seen.size() && store->stats().disk_bytes > 0;
    }
    return none_lost;
  });
  for (int round = 1; round <= 30; ++round) {
    EXPECT_NO_THROW(Put(*store, RandomBatch(all, 700, random, live)));
    EXPECT_NO_THROW(round % 10 == 0 ? store->Commit("") : void());
  }
  done = true;
  EXPECT_TRUE(of_snapshot.get());
  EXPECT_TRUE(of_latest.get());
  EXPECT_EQ(Get(*store, all), live);
}

TEST_P(RowStoreTest, CountsRowsAndBytes) {
  constexpr int64_t kRows = 3000;
  constexpr int64_t kBytes = kRows * 528;
  const std::vector<RowKey> all = SomeKeys(kRows);
  const auto store = Open();
  Put(*store, AllSetTo(all, 1));
  Put(*store, AllSetTo({all.begin(), all.begin() + kRows / 3}, 2));
  store->Compact();
  store->Commit("");
  Get(*store, all);
  const StoreStats stats = store->stats();
  EXPECT_EQ(stats.live_rows, kRows);
  EXPECT_EQ(stats.user_bytes_written, kBytes + kBytes / 3);
  EXPECT_GE(stats.flush_bytes_written, kBytes);
  EXPECT_GT(stats.compaction_bytes_written, 0);
  EXPECT_GT(stats.compactions, 0);
  EXPECT_GT(stats.index_bytes, 0);
  EXPECT_THAT(stats.disk_bytes, testing::AllOf(testing::Gt(kBytes), testing::Lt(kBytes * 3 / 2)));
  EXPECT_THAT(stats.io_mode, testing::StartsWith(store->direct_io() ? "direct" : "NO direct"));
  if (options.tuning == RocksDbTuning::kFbgemm) return;
  EXPECT_GE(stats.bytes_read, kBytes);         // nothing stayed in memory
  EXPECT_LT(stats.read_requests, kRows / 10);  // neighbours were merged
}

TEST_P(RowStoreTest, RefusesASecondOpenAndAnotherLayout) {
  auto store = Open();
  EXPECT_THAT([&] { Open(); }, ThrowsMessage<InputError>(HasSubstr("already open")));
  Put(*store, {{{0, 1}, 10}});
  store->Commit("");
  store.reset();
  EXPECT_THAT([&] { Open({512, 0}); }, ThrowsMessage<InputError>(HasSubstr("state_bytes 16")));
  const bool direct = options.kind == StoreKind::kDirect;
  StoreOptions other = options;
  other.kind = direct ? StoreKind::kRocksDb : StoreKind::kDirect;
  EXPECT_THAT([&] { OpenStore(other, kFormat); },
              ThrowsMessage<InputError>(HasSubstr(direct ? "kind direct" : "kind rocksdb")));
  EXPECT_EQ(Get(*Open(), {{0, 1}}), (Values{{{0, 1}, 10}}));
  if (direct) return;
  options.shards = 3;
  EXPECT_THAT([&] { Open(); }, ThrowsMessage<InputError>(HasSubstr("shards 2")));
}

INSTANTIATE_TEST_SUITE_P(Stores, RowStoreTest, testing::ValuesIn(AllVariants()),
                         testing::PrintToStringParamName());

using StoreFolderTest = RowStoreTest;

TEST_P(StoreFolderTest, LeavesAFolderWithOtherFilesAlone) {
  fs::create_directories(options.directory / "live");
  EXPECT_THAT([&] { Open(); }, ThrowsMessage<InputError>(HasSubstr("no recperf store")));
  EXPECT_TRUE(fs::exists(options.directory / "live"));
  options.directory = folder.path() / "file";
  std::ofstream(options.directory) << "mine";
  EXPECT_THAT([&] { Open(); }, ThrowsMessage<InputError>(HasSubstr("needs a folder")));
}

TEST_P(StoreFolderTest, DeletesOnlyItsOwnFiles) {
  auto store = Open();
  Put(*store, {{{0, 1}, 10}});
  store->Commit("");
  const fs::path& root = options.directory;
  fs::copy(root / "commit-1", root / "commit-100", fs::copy_options::recursive);
  std::vector<fs::path> mine{root / "commit-100/metadata"};
  for (const char* name : {"notes", "live/notes", "live/shard-0/run.log", "live/more/000001.sst",
                           "commit-1/my.rows", "commit-2/notes", "elsewhere/000009.sst"}) {
    fs::create_directories(mine.emplace_back(root / name).parent_path());
    std::ofstream(mine.back()) << "mine";
  }
  fs::create_directory_symlink(root / "elsewhere", mine.emplace_back(root / "commit-1/shard-7"));
  for (int pass = 0; pass < 2; ++pass) {
    store.reset();
    store = Open();
    store->Commit("");
  }
  EXPECT_EQ(Get(*store, {{0, 1}}), (Values{{{0, 1}, 10}}));
  store.reset();
  for (const fs::path& path : mine) EXPECT_TRUE(fs::exists(path)) << path;
  EXPECT_FALSE(fs::exists(root / "commit-1/metadata"));
}

TEST_P(StoreFolderTest, NamesANewerManifestAndKeepsTheCommit) {
  Open()->Commit("kept");
  std::ofstream(options.directory / "recperf-store") << "recperf-store 4\n";
  EXPECT_THAT([&] { Open(); }, ThrowsMessage<InputError>(HasSubstr("format version 4")));
  EXPECT_TRUE(fs::exists(options.directory / "commit-1/metadata"));
}

TEST_P(StoreFolderTest, ATableKeepsTheSizeOfItsRows) {
  sizes = {{0, 16}};
  auto store = Open();
  Put(*store, {{{0, 1}, 1}, {{1, 1}, 2}});
  store->Commit("");
  store.reset();
  sizes = {{0, 24}, {1, 24}, {2, 4000}};
  store = Open();
  EXPECT_EQ((std::array{store->row_bytes(0), store->row_bytes(1), store->row_bytes(2)}),
            (std::array<int64_t, 3>{16, kFormat.bytes(), 4000}));
  Put(*store, {{{2, 1}, 3}});
  store->Commit("");
  store.reset();
  sizes = {};
  EXPECT_EQ(Get(*Open(), {{0, 1}, {1, 1}, {2, 1}}),
            (Values{{{0, 1}, 1}, {{1, 1}, 2}, {{2, 1}, 3}}));
}

TEST_P(StoreFolderTest, ListsMoreIdsThanItTakesAtOnce) {
  const auto store = Open({8, 0});
  std::vector<RowKey> all(140'000);
  for (int64_t i = 0; i < std::ssize(all); ++i) all[i] = {0, INT64_MAX - i * 7919};
  Put(*store, AllSetTo(all, 1));
  std::ranges::reverse(all);
  EXPECT_TRUE(ListedKeys(*store, 1) == all);
}

TEST_P(StoreFolderTest, AReaderKeepsItsCommitWhileTheWriterGoesOn) {
  const std::vector<RowKey> all = SomeKeys(600);
  StoreOptions reading = options;
  reading.read_only = true;
  const auto refuses = ThrowsMessage<InputError>(HasSubstr("read_only"));
  EXPECT_THAT([&] { OpenStore(reading, kFormat); }, refuses);
  EXPECT_FALSE(fs::exists(options.directory));

  sizes = {{1, 68}};
  auto writer = Open();
  Values first;
  Put(*writer, RandomBatch(all, 500, random, first));
  writer->Commit("first");
  Put(*writer, AllSetTo(all, 7));
  auto reader = OpenStore(reading, kFormat);
  for (int commit = 0; commit < 3; ++commit) {
    writer->Compact();
    writer->Commit("later");
    writer.reset();
    writer = Open();
  }
  EXPECT_EQ(Get(*reader, all, reader->TakeSnapshot().get()), first);
  EXPECT_EQ(ListedKeys(*reader, 3).size(), first.size());
  EXPECT_EQ(reader->metadata(), "first");
  EXPECT_EQ(OpenStore(reading, kFormat)->metadata(), "later");
  EXPECT_THAT([&] { Put(*reader, {{{0, 1}, 1}}); }, refuses);
  EXPECT_THAT([&] { reader->Erase(all); }, refuses);
  EXPECT_THAT([&] { reader->Commit(""); }, refuses);
  EXPECT_EQ(Get(*reader, all), first);
  reader.reset();
  writer->Commit("");
  EXPECT_FALSE(fs::exists(options.directory / "commit-1"));
}

TEST_P(StoreFolderTest, AKeptCommitOutlivesLaterOnesUntilItIsRestoredOrReleased) {
  const std::vector<RowKey> all = SomeKeys(600);
  const fs::path& root = options.directory;
  const auto commits = [&] {
    return std::ranges::count_if(fs::directory_iterator(root), [](const fs::path& path) {
      return path.filename().string().starts_with("commit-");
    });
  };
  EXPECT_THROW(KeepCommit(root), InputError);
  Values kept;
  auto store = Open();
  for (int round = 0; round < 8; ++round) {
    KeepCommit(root);
    Values live = kept;
    for (int later = 0; later < round % 3 + (round == 0 ? 1 : 0); ++later) {
      Put(*store, RandomBatch(all, 2000, random, live));
      store->Compact();
      store->Commit("");
      store.reset();
      store = Open();
    }
    EXPECT_THAT([&] { RestoreKeptCommit(root); }, ThrowsMessage<InputError>(HasSubstr("open")));
    const bool restores = round % 2 == 0;
    if (!restores) {
      ReleaseKeptCommit(root);
      kept = live;
    }
    store.reset();
    EXPECT_EQ(RestoreKeptCommit(root), restores);
    EXPECT_EQ(commits(), round == 0 ? 0 : 1) << "round " << round;
    store = Open();
    ASSERT_EQ(Get(*store, all), kept) << "round " << round;
  }
}

TEST_P(StoreFolderTest, AKeptCommitThatIsGoneIsNotRestored) {
  Open()->Commit("first");
  KeepCommit(options.directory);
  Open()->Commit("second");
  fs::remove_all(options.directory / "commit-1");
  EXPECT_THROW(RestoreKeptCommit(options.directory), IoError);
  EXPECT_EQ(Open()->metadata(), "second");
}

TEST_P(StoreFolderTest, ReadersOpenAWholeCommitHoweverOftenTheWriterCommits) {
  const std::vector<RowKey> all = SomeKeys(30);
  StoreOptions reading = options;
  reading.read_only = true;
  const auto writer = Open();
  const auto commit = [&](int64_t number) {
    Put(*writer, AllSetTo(all, number));
    writer->Commit(std::to_string(number));
  };
  commit(0);
  const std::jthread committing([&](const std::stop_token& stop) {
    for (int64_t number = 1; !stop.stop_requested(); ++number) commit(number);
  });
  for (int64_t opened = 0, number = 0; opened < 20 || number < 5; ++opened) {
    const auto reader = OpenStore(reading, kFormat);
    number = std::stoll(reader->metadata());
    const Batch expected = AllSetTo(all, number);
    ASSERT_EQ(Get(*reader, all), Values(expected.begin(), expected.end()));
  }
}

// Each fixture was written once: keys SomeKeys(12) set to 1, a commit, then the first 4 set to 2.
TEST_P(StoreFolderTest, OpensVersion2) {
  const char* name = options.kind == StoreKind::kDirect ? "direct" : "rocksdb";
  fs::copy(fs::path("tests/lib/store/store_v2") / name, options.directory,
           fs::copy_options::recursive);
  options.shards = 1;
  const auto store = Open();
  Values expected;
  for (const RowKey& key : SomeKeys(12)) expected.emplace(key, expected.size() < 4 ? 2 : 1);
  EXPECT_EQ(Get(*store, SomeKeys(20)), expected);
  EXPECT_EQ(store->metadata(), "second");
}

INSTANTIATE_TEST_SUITE_P(Stores, StoreFolderTest, testing::ValuesIn(BothKinds()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace recperf::test
