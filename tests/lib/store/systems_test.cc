// File systems and kernels that differ from the usual, and the passing of time.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "lib/core/error.h"
#include "lib/store/row_store.h"
#include "tests/lib/store/faulty_system.h"
#include "tests/lib/store/store_util.h"
#include "tests/support/temp_folder.h"

namespace recperf::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class StoreSystemsTest : public testing::Test {
 protected:
  std::unique_ptr<RowStore> Open(StoreKind kind = StoreKind::kDirect) const {
    return OpenStore(Variant{.kind = kind}.Options(folder.path()), {256, 0});
  }

  TempFolder folder;
  const std::vector<RowKey> all = SomeKeys(3000);
};

TEST_F(StoreSystemsTest, ACommitIsNotWrittenOverWhereLinksAreNotCounted) {
  const ScopedFaults faults({.no_link_counts = true});
  const Batch committed = AllSetTo(all, 1);
  // The second round finds the commit's files on opening.
  for (const bool commits : {true, false}) {
    const auto store = Open();
    if (commits) {
      Put(*store, committed);
      store->Commit("");
    }
    ASSERT_EQ(Get(*store, all), Values(committed.begin(), committed.end()));
    for (int pass = 2; pass < 8; ++pass) {
      Put(*store, AllSetTo(all, pass));
      store->Drain();
    }
    ASSERT_GT(store->stats().compactions, 0);
  }
  EXPECT_EQ(Get(*Open(), all), Values(committed.begin(), committed.end()));
}

TEST_F(StoreSystemsTest, AnotherHostIsRefusedWhereFolderLocksAreLocal) {
  const ScopedFaults faults({.no_shared_folder_locks = true});
  auto store = Open();
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { Open(); }, ThrowsMessage<InputError>(HasSubstr("already open")));
  }
  store.reset();
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "recperf-store.lock"));
  Open();
}

TEST_F(StoreSystemsTest, ReadsHaveTheAlignmentThatTheFileSystemStates) {
  if (!Open()->direct_io()) GTEST_SKIP() << "this folder has no direct I/O";
  {
    const ScopedFaults faults({.direct_alignment = 0});
    EXPECT_FALSE(Open()->direct_io());
  }
  const ScopedFaults faults({.direct_alignment = 4096});
  const auto store = Open();
  Put(*store, AllSetTo(all, 1));
  store->Compact();
  for (size_t i = 0; i < 20; ++i) {
    const int64_t before = store->stats().bytes_read;
    Get(*store, {all[i]});
    EXPECT_THAT(store->stats().bytes_read - before, testing::AnyOf(4096, 8192));
  }
}

TEST_F(StoreSystemsTest, ThreadsReadWhereARingCannot) {
  const ScopedFaults faults({.no_ring_reads = true});
  EXPECT_THAT(Open()->stats().io_mode, HasSubstr("no io_uring"));
}

TEST_F(StoreSystemsTest, AnOldStoreIsNotRewritten) {
  {
    const auto store = Open(StoreKind::kRocksDb);
    Put(*store, AllSetTo(all, 1));
    store->Compact();
    store->Commit("");
  }
  const ScopedFaults faults({.seconds_ahead = time_t{400} * 24 * 3600});
  const auto store = Open(StoreKind::kRocksDb);
  Put(*store, {{all[0], 2}});
  store->Commit("");
  store->Drain();
  EXPECT_EQ(store->stats().compaction_bytes_written, 0);
}

TEST_F(StoreSystemsTest, RocksDbsLogsStaySmall) {
  const ScopedFaults quick_syncs({});
  StoreOptions options = Variant{.kind = StoreKind::kRocksDb}.Options(folder.path());
  options.shards = 1;
  const auto store = OpenStore(options, {8, 0});
  for (int commit = 0; commit < 400; ++commit) {
    Put(*store, {{all[0], commit}});
    store->Commit("");
  }
  store->Drain();
  EXPECT_LT(store->stats().disk_bytes, 1 << 20);
}

}  // namespace
}  // namespace recperf::test
