// Failed saves, crashes and damaged files.

#include <ATen/Parallel.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>

#include "lib/checkpoint/index.h"
#include "tests/lib/checkpoint/checkpoint_util.h"

namespace recperf::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

// Each test starts with a good checkpoint of two ranks.
class CheckpointFaultsTest : public testing::Test {
 protected:
  void SetUp() override {
    // OpenMP's threads do not survive a fork.
    at::set_num_threads(1);
    EXPECT_SAVES(folder, RowWise(table, 2));
  }

  void ExpectUnharmed() const {
    EXPECT_TRUE(Same(LoadWhole(folder, {6, 4}), table));
    EXPECT_EQ(DataFiles(folder).size(), 2);
  }

  std::string LoadError() const {
    return ErrorOf([&] { LoadWhole(folder, {6, 4}); });
  }

  // The error after an edit that keeps the index's checksum right.
  std::string ErrorAfter(const std::function<void(internal::Index&)>& edit) const {
    const std::string original = ReadFile(index_path);
    internal::Index index = internal::ReadIndex(folder);
    edit(index);
    WriteFile(index_path, internal::SerializeIndex(index));
    std::string error = LoadError();
    WriteFile(index_path, original);
    return error;
  }

  // Saves as one of two ranks, in a process whose files may have at most `file_limit` bytes.
  pid_t SaveInChild(const at::Tensor& values, int64_t rank, rlim_t file_limit = RLIM_INFINITY,
                    sighandler_t at_limit = SIG_DFL) const {
    const StateDict state = RowWise(values, 2)[rank];
    const pid_t pid = fork();
    if (pid != 0) return pid;
    const rlimit limit{file_limit, file_limit};
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGXFSZ, at_limit);
    try {
      SaveCheckpoint(folder, state, {.rank = rank, .world_size = 2, .timeout = 24h});
    } catch (const IoError&) {
      _exit(1);
    }
    _exit(0);
  }

  static int Wait(pid_t pid) {
    int status = 0;
    waitpid(pid, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  const fs::path folder = NewFolder();
  const fs::path index_path = folder / "recperf-index.json";
  const at::Tensor table = Iota({6, 4});
};

TEST_F(CheckpointFaultsTest, EveryRankLearnsWhyASaveIsRefused) {
  const auto part = [&](int64_t first, int64_t rows) {
    return StateDict{
        {"t", ShardedTensor(LocalShardsWrapper({at::ones({rows, 4})}, {{first, 0}}), {6, 4})}};
  };
  EXPECT_THAT(SaveOnRanks(folder, {part(0, 2), part(3, 3)}),
              Each(HasSubstr("'t': the shards leave a hole")));
  EXPECT_THAT(SaveOnRanks(folder, {part(0, 4), part(3, 3)}), Each(HasSubstr("overlap")));
  EXPECT_THAT(SaveOnRanks(folder, {{{"t", table}}, {{"t", table.to(at::kHalf)}}}),
              Each(HasSubstr("F32 [6, 4] on rank 0, but F16 [6, 4] on rank 1")));
  EXPECT_THAT(SaveOnRanks(folder, {{{"t", table}}, {{"t", table.t()}}}), Each(HasSubstr("[4, 6]")));
  EXPECT_THAT(SaveOnRanks(folder, {{}, {}, {{"t", table.to(at::kMeta)}}}),
              Each(HasSubstr("rank 2: tensor 't' is on the meta device")));
  EXPECT_THAT(SaveOnRanks(folder, {{{"t", table.to_sparse()}}, {}}), Each(HasSubstr("sparse")));
  EXPECT_FAILS(SaveCheckpoint(folder, {{"t", at::Tensor()}}), "undefined");
  EXPECT_FAILS(SaveCheckpoint(folder, {{"t", table.to(at::kComplexDouble)}}), "cannot store");
  EXPECT_FAILS(SaveCheckpoint(folder, {{"\xff", table}}), "UTF-8");
  EXPECT_FAILS(SaveCheckpoint(folder, {}, {.rank = 1}), "rank 1 of 1");
  EXPECT_FAILS(SaveCheckpoint(index_path, {}), "cannot create the folder");
  ExpectUnharmed();
}

TEST_F(CheckpointFaultsTest, AnAbsentRankIsNamed) {
  EXPECT_FAILS(SaveCheckpoint(folder, {}, {0, 3, 0, 20ms}), "did not answer within 20ms: [1, 2]");
  EXPECT_FAILS(SaveCheckpoint(folder, {}, {1, 3, 0, 20ms}), "rank 0 did not answer");
  ExpectUnharmed();
}

TEST_F(CheckpointFaultsTest, RanksOfDifferentStepsDoNotMix) {
  const std::vector<StateDict> states = RowWise(-table, 2);
  std::future<void> late = SaveCheckpointAsync(folder, states[1], {1, 2, 100, 24h});
  EXPECT_FAILS(SaveCheckpoint(folder, states[0], {0, 2, 200, 24h}), "rank 1 is saving 'step 100");
  EXPECT_THROW(late.get(), InputError);
  ExpectUnharmed();
}

TEST_F(CheckpointFaultsTest, ARankSavesOnceAtATime) {
  const std::vector<StateDict> states = RowWise(table, 2);
  std::future<void> first = SaveCheckpointAsync(folder, states[0], {0, 2, 0, 24h});
  while (!fs::exists(folder / ".recperf" / "call")) std::this_thread::sleep_for(1ms);
  EXPECT_FAILS(SaveCheckpoint(folder, {}), "already saving");
  SaveCheckpoint(folder, states[1], {1, 2, 0, 24h});
  first.get();
  ExpectUnharmed();
}

TEST_F(CheckpointFaultsTest, AFullDiskOnOneRankKeepsTheOldCheckpoint) {
  const at::Tensor large = at::ones({2, 50000});
  const pid_t ranks[] = {SaveInChild(large, 0), SaveInChild(large, 1, 100000, SIG_IGN)};
  EXPECT_EQ(Wait(ranks[0]), 1);
  EXPECT_EQ(Wait(ranks[1]), 1);
  ExpectUnharmed();
}

TEST_F(CheckpointFaultsTest, ACrashedSaveHarmsNeitherTheLastNorTheNext) {
  const at::Tensor large = at::ones({2, 50000});
  // Rank 0 dies while writing. Rank 1 writes, reports and is killed as it waits.
  const pid_t crashing[] = {SaveInChild(large, 0, 100000), SaveInChild(large, 1)};
  EXPECT_EQ(Wait(crashing[0]), -SIGXFSZ);
  while (ReadFile(folder / ".recperf" / "up-1").find("safetensors") == std::string::npos) {
    std::this_thread::sleep_for(1ms);
  }
  kill(crashing[1], SIGKILL);
  Wait(crashing[1]);
  EXPECT_TRUE(Same(LoadWhole(folder, {6, 4}), table));
  EXPECT_EQ(DataFiles(folder).size(), 4);

  // Rank 1 comes first, and answers the dead call.
  const std::string dead_answer = ReadFile(folder / ".recperf" / "up-1");
  const pid_t second = SaveInChild(large * 2, 1);
  while (ReadFile(folder / ".recperf" / "up-1") == dead_answer) std::this_thread::sleep_for(1ms);
  EXPECT_EQ(Wait(SaveInChild(large * 2, 0)), 0);
  EXPECT_EQ(Wait(second), 0);
  EXPECT_TRUE(LoadWhole(folder, {2, 50000}).equal(large * 2));
  EXPECT_EQ(DataFiles(folder).size(), 2);
}

TEST_F(CheckpointFaultsTest, OverwritingDeletesOnlyWhatItWrote) {
  const std::vector<std::string> theirs = {"notes.txt", "model.safetensors",
                                           "recperf-0123-00000.safetensors"};
  for (const std::string& name : theirs) WriteFile(folder / name, "mine");
  // As after copying a checkpoint with `cp folder/*`.
  fs::remove_all(folder / ".recperf");
  SaveCheckpoint(folder, {{"t", -table}});
  EXPECT_EQ(DataFiles(folder).size(), 3);
  WriteFile(index_path, "damaged");
  SaveCheckpoint(folder, {{"t", table}});
  EXPECT_EQ(DataFiles(folder).size(), 3);
  for (const std::string& name : theirs) EXPECT_EQ(ReadFile(folder / name), "mine");
  EXPECT_TRUE(Same(LoadWhole(folder, {6, 4}), table));
}

TEST_F(CheckpointFaultsTest, ALoadDuringOverwritesSeesOneWholeCheckpoint) {
  std::atomic<bool> done = false;
  const std::jthread saver([&] {
    for (int64_t step = 1; step <= 20; ++step) {
      EXPECT_SAVES(folder, RowWise(table + step, 3), {.step = step});
    }
    done = true;
  });
  const at::Tensor loaded = at::empty_like(table);
  while (!done) {
    const int64_t step = LoadCheckpoint(folder, {{"t", loaded}}).step;
    ASSERT_TRUE(Same(loaded, table + step));
  }
}

TEST_F(CheckpointFaultsTest, AStateThatDoesNotFitChangesNothing) {
  const at::Tensor kept = at::zeros({6, 4});
  EXPECT_FAILS(LoadCheckpoint(folder, {{"t", kept}, {"u", kept}}), "no tensor 'u'");
  EXPECT_FAILS(LoadWhole(folder, {4, 6}), "saved with size [6, 4], not [4, 6]");
  EXPECT_FAILS(LoadCheckpoint(folder, {{"t", LocalShardsWrapper({kept}, {{1, 0}})}}), "outside");
  EXPECT_FAILS(LoadCheckpoint(folder, {{"t", kept.to(at::kMeta)}}), "meta");
  EXPECT_FAILS(LoadCheckpoint(folder / "none", {}), "has no recperf-index.json");
  fs::remove(DataFiles(folder)[1]);
  EXPECT_FAILS(LoadCheckpoint(folder, {{"t", kept}}), "is missing");
  EXPECT_TRUE(Same(kept, at::zeros({6, 4})));
}

TEST_F(CheckpointFaultsTest, AnyDamageToADataFileNamesItsShard) {
  const fs::path path = DataFiles(folder)[1];
  const std::string good = ReadFile(path);
  const auto names_it =
      AllOf(HasSubstr("shard [3, 4] at [3, 0] of tensor 't'"), HasSubstr(path.filename().string()));
  for (size_t i = 0; i < good.size(); ++i) {
    std::string bad = good;
    bad[i] ^= 0x10;
    WriteFile(path, bad);
    ASSERT_THAT(LoadError(), names_it) << "byte " << i;
    WriteFile(path, good.substr(0, i));
    ASSERT_THAT(LoadError(), names_it) << "cut at " << i;
  }
  const fs::path other = NewFolder();
  EXPECT_SAVES(other, RowWise(-table, 2));
  WriteFile(path, ReadFile(DataFiles(other)[1]));
  EXPECT_THAT(LoadError(), AllOf(names_it, HasSubstr("another save")));
  fs::remove(path);
  EXPECT_THAT(LoadError(), names_it);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT(LoadError(), HasSubstr("not a regular file"));
}

TEST_F(CheckpointFaultsTest, AnyDamageToTheIndexIsRefused) {
  const std::string good = ReadFile(index_path);
  // The last byte is a newline.
  for (size_t i = 0; i + 1 < good.size(); ++i) {
    std::string bad = good;
    bad[i] ^= 0x01;
    WriteFile(index_path, bad);
    ASSERT_THAT(LoadError(), HasSubstr("recperf-index.json")) << "byte " << i;
    WriteFile(index_path, good.substr(0, i));
    ASSERT_THAT(LoadError(), HasSubstr("recperf-index.json")) << "cut at " << i;
  }
  std::string newer = good;
  newer.replace(newer.find("\"version\":1"), 11, "\"version\":2");
  WriteFile(index_path, newer);
  EXPECT_THAT(LoadError(), HasSubstr("has version 2, and this release reads version 1"));
  WriteFile(index_path, std::string(1 << 20, '['));
  EXPECT_THAT(LoadError(), HasSubstr("nested more than 16"));
  fs::resize_file(index_path, int64_t{1} << 30);
  EXPECT_THAT(LoadError(), HasSubstr("the limit is 268435456"));

  WriteFile(index_path, "\xef\xbb\xbf{\r\n  " + good.substr(1) + "\r\n");
  ExpectUnharmed();
}

TEST_F(CheckpointFaultsTest, AnIndexThatLiesIsRefused) {
  using internal::Index;
  const auto chunk = [](Index& index) -> auto& { return index.tensors["t"].chunks[1]; };
  EXPECT_THAT(ErrorAfter([](Index& i) { i.files[0].name = "../other.safetensors"; }),
              HasSubstr("not the name of a data file"));
  EXPECT_THAT(ErrorAfter([](Index& i) { i.files[0].header_bytes = INT64_MAX; }),
              HasSubstr("the limit is"));
  EXPECT_THAT(ErrorAfter([](Index& i) { i.tensors["t"].dtype = "F33"; }), HasSubstr("'F33'"));
  EXPECT_THAT(ErrorAfter([](Index& i) { i.tensors["t"].chunks.pop_back(); }), HasSubstr("hole"));
  EXPECT_THAT(ErrorAfter([&](Index& i) { chunk(i).box.offset[0] = 2; }), HasSubstr("overlap"));
  EXPECT_THAT(ErrorAfter([&](Index& i) { chunk(i).box.size = {INT64_MAX, 4}; }),
              HasSubstr("outside"));
  EXPECT_THAT(ErrorAfter([&](Index& i) { chunk(i).box.offset = {3}; }), HasSubstr("outside"));
  EXPECT_THAT(ErrorAfter([&](Index& i) { chunk(i).file = 2; }), HasSubstr("impossible"));
  EXPECT_THAT(ErrorAfter([&](Index& i) { chunk(i).data_at = INT64_MAX; }), HasSubstr("too short"));
  EXPECT_THAT(ErrorAfter([&](Index& i) { chunk(i).checksums_at = -8; }), HasSubstr("too short"));
}

}  // namespace
}  // namespace recperf::test
