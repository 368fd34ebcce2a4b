// Disks that fail, files that are damaged, and systems that lack something.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <random>

#include "lib/core/error.h"
#include "lib/store/row_store.h"
#include "tests/lib/store/faulty_system.h"
#include "tests/lib/store/store_util.h"
#include "tests/support/temp_folder.h"

namespace recperf::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Each test starts with a closed store whose rows and metadata are all "1".
class StoreFaultsTest : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    options.shards = 1;
    const auto store = Open();
    Put(*store, AllSetTo(all, 1));
    store->Commit("1");
  }

  std::unique_ptr<RowStore> Open() const { return OpenStore(options, {512, 0}); }

  // Returns the version that all rows and the metadata have.
  int64_t CheckedVersion(RowStore& store) const {
    const int64_t version = std::stoll(store.metadata());
    const Batch expected = AllSetTo(all, version);
    EXPECT_TRUE(Get(store, all) == Values(expected.begin(), expected.end())) << version;
    return version;
  }

  void Overwrite(RowStore& store, int64_t version) const {
    for (const int64_t value : {-version, -version, version}) Put(store, AllSetTo(all, value));
    store.Commit(std::to_string(version));
  }

  // Lets the first, second, ... call of a whole run fail, and `failing` - 1 calls after it.
  void FailEachCall(int error, int64_t failing) const {
    int64_t version = 1;
    int64_t errors = 0;
    const int64_t stride = options.kind == StoreKind::kDirect ? 1 : 3;  // RocksDB makes many
    for (int64_t call = error % stride, injected = 1; injected != 0; call += stride) {
      SCOPED_TRACE(testing::Message() << "call " << call);
      bool committed = false;
      {
        const ScopedFaults faults({.first_failing = call, .failing = failing, .error = error});
        try {
          Overwrite(*Open(), version + 1);
          committed = true;
        } catch (const IoError&) {
          ++errors;
        }
        injected = faults.any_failed() ? 1 : 0;
      }
      const int64_t found = CheckedVersion(*Open());
      ASSERT_TRUE(found == version + 1 || (found == version && !committed));
      ASSERT_TRUE(committed || injected != 0);
      version = found;
    }
    EXPECT_GT(errors, 10);
  }

  std::vector<fs::path> Files() const {
    std::vector<fs::path> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(options.directory)) {
      std::error_code ignored;  // a file with no size is listed, and fails where it is used
      if (entry.is_regular_file() && entry.file_size(ignored) != 0) files.push_back(entry.path());
    }
    return files;
  }

  // A change to padding, or to bytes that are not needed, may pass; a wrong row never may.
  bool IsNoticed() const {
    try {
      EXPECT_EQ(CheckedVersion(*Open()), 1);
      return false;
    } catch (const IoError&) {
      return true;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("format version"));
      return true;
    }
  }

  TempFolder folder;
  StoreOptions options = GetParam().Options(folder.path() / "store");
  const std::vector<RowKey> all = SomeKeys(700);
};

TEST_P(StoreFaultsTest, TheLastCommitSurvivesADiskThatFillsAtAnyCall) {
  FailEachCall(ENOSPC, INT64_MAX);
}

TEST_P(StoreFaultsTest, TheLastCommitSurvivesOneIoErrorAtAnyCall) { FailEachCall(EIO, 1); }

TEST_P(StoreFaultsTest, AFailedWriteNamesItsCauseAndIsNeverCommitted) {
  auto store = Open();
  {
    const ScopedFaults faults({.failing = INT64_MAX, .error = ENOSPC});
    const auto write_on = [&] {
      for (int i = 0; i < 100; ++i) Put(*store, AllSetTo(all, 2));
    };
    EXPECT_THAT(write_on, ThrowsMessage<IoError>(HasSubstr("No space left")));
  }
  EXPECT_THROW(store->Commit("2"), IoError);
  store.reset();
  EXPECT_EQ(CheckedVersion(*Open()), 1);
}

TEST_P(StoreFaultsTest, ACommitThatFoundNoRoomCanBeTriedAgain) {
  auto store = Open();
  Put(*store, AllSetTo(all, 2));
  store->Compact();
  {
    const ScopedFaults faults({.failing = INT64_MAX, .error = ENOSPC});
    EXPECT_THAT([&] { store->Commit("2"); }, ThrowsMessage<IoError>(HasSubstr("No space left")));
  }
  store->Commit("2");
  store.reset();
  EXPECT_EQ(CheckedVersion(*Open()), 2);
}

TEST_P(StoreFaultsTest, AFailedReadIsAnErrorAndDoesNoHarm) {
  options.allow_io_uring = false;
  const auto store = Open();
  {
    const ScopedFaults faults({.reads_fail = true});
    EXPECT_THAT([&] { Get(*store, all); }, ThrowsMessage<IoError>(HasSubstr("Input/output")));
  }
  EXPECT_EQ(CheckedVersion(*store), 1);
}

TEST_P(StoreFaultsTest, AllOfACommitIsSyncedBeforeItCounts) {
  int checked = 0;
  const auto check = [&](const fs::path& to, const std::set<ino_t>& synced) {
    if (to.filename() != "recperf-store") return;
    const fs::path commit = options.directory / "commit-2";
    std::vector<fs::path> paths{options.directory, commit, to.string() + ".next"};
    paths.insert(paths.end(), fs::recursive_directory_iterator(commit), {});
    for (const fs::path& path : paths) {
      struct stat status{};
      EXPECT_TRUE(stat(path.c_str(), &status) == 0 && synced.contains(status.st_ino)) << path;
      ++checked;
    }
  };
  const auto store = Open();
  const ScopedFaults faults({.before_rename = check});
  Overwrite(*store, 2);
  EXPECT_GE(checked, 5);
}

TEST_P(StoreFaultsTest, AFlippedBitInAnyFileIsAnErrorOrHarmless) {
  std::mt19937_64 random(all.size());
  for (const fs::path& path : Files()) {
    const uint64_t size = fs::file_size(path);
    const bool holds_rows = path.extension() == ".sst" || path.extension() == ".rows";
    int noticed = 0;
    constexpr int kFlips = 40;
    for (int i = 0; i < kFlips; ++i) {
      // Heads, indexes and footers are at the ends.
      const uint64_t from_end = random() % std::min<uint64_t>(size, i % 2 == 0 ? size : 2000);
      const auto at = static_cast<std::streamoff>(i % 4 == 1 ? from_end : size - 1 - from_end);
      const auto flip = [&, bit = 1 << random() % 8] {
        std::fstream file(path);
        const int byte = file.seekg(at).get();
        file.seekp(at).put(static_cast<char>(byte ^ bit));
      };
      SCOPED_TRACE(testing::Message() << path << ", byte " << at);
      flip();
      noticed += IsNoticed() ? 1 : 0;
      flip();
    }
    EXPECT_GE(noticed, holds_rows ? kFlips / 2 : kFlips) << path;
  }
  EXPECT_FALSE(IsNoticed());
}

TEST_P(StoreFaultsTest, AnyFileThatIsCutOrMissingIsAnError) {
  const fs::path whole = folder.path() / "whole";
  for (const fs::path& path : Files()) {
    const uint64_t size = fs::file_size(path);
    fs::rename(path, whole);
    EXPECT_ANY_THROW(Open()) << path;
    for (const uint64_t kept : {uint64_t{0}, size / 2, size / 2 / 4096 * 4096, size - 1}) {
      fs::copy_file(whole, path, fs::copy_options::overwrite_existing);
      fs::resize_file(path, kept);
      EXPECT_THAT([&] { Open(); },
                  ThrowsMessage<IoError>(HasSubstr(path.filename().string() + " is damaged")));
    }
    fs::rename(whole, path);
  }
  EXPECT_FALSE(IsNoticed());
}

TEST_P(StoreFaultsTest, ALostManifestIsNamed) {
  fs::remove(options.directory / "recperf-store");
  EXPECT_THAT([&] { Open(); }, ThrowsMessage<InputError>(HasSubstr("has lost its manifest")));
}

TEST_P(StoreFaultsTest, AFileCutWhileItIsOpenIsAnError) {
  const auto store = Open();
  for (const fs::path& path : Files()) {
    try {
      fs::resize_file(path, fs::file_size(path) / 3);
    } catch (const fs::filesystem_error& error) {
      // An open RocksDB deletes its old log in the background.
      if (error.code() != std::errc::no_such_file_or_directory) throw;
    }
  }
  EXPECT_THROW(Get(*store, all), IoError);
}

TEST_P(StoreFaultsTest, WorksWithoutDirectIoOrIoUringAndSaysSo) {
  const ScopedFaults faults({.no_direct_io = true, .no_io_uring = true});
  const auto store = Open();
  EXPECT_FALSE(store->direct_io());
  EXPECT_EQ(store->stats().io_mode, "NO direct I/O, page cache in use, no io_uring, 3 I/O threads");
  Overwrite(*store, 2);
  store->Compact();
  EXPECT_EQ(CheckedVersion(*store), 2);
}

TEST_P(StoreFaultsTest, WorksWithoutHardLinks) {
  const ScopedFaults faults({.no_hard_links = true});
  Overwrite(*Open(), 2);
  EXPECT_EQ(CheckedVersion(*Open()), 2);
}

INSTANTIATE_TEST_SUITE_P(Stores, StoreFaultsTest, testing::ValuesIn(BothKinds()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace recperf::test
