#include <gmock/gmock.h>

#include "tests/tools/gate/ab/run_ab.h"

namespace recperf {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;

const std::string kRows = "tests/tools/gate/ab/harness_rows";

TEST(Harness, ServesTimesCountersSkipsAndBothSides) {
  const Outcome outcome = RunAb(kRows, {}, {"--factor=2"}, {"--judge-baselines"});
  EXPECT_EQ(outcome.exit_code, 1);
  for (const char* pattern :
       {R"(\+100.0% +3  test/single/manual_time/side:ours  \(store_reads 1 -> 2\))",
        R"( in test/added \()", "test/skipped/manual_time  \\(BASE skips it: no such disk",
        "FAIL: 1 regression, 1 not measured, 3 unchanged"}) {
    EXPECT_THAT(outcome.all, ContainsRegex(pattern));
  }
}

TEST(Harness, NamesTheLibraryThatItLoaded) {
  EXPECT_THAT(RunAb(kRows, {}, {}, {"--filter=single"}).all,
              ContainsRegex("the same librecperf.so \\(/[^)]*librecperf.so\\)"));
}

TEST(Harness, AFailedCheckIsNoTime) {
  const Outcome outcome = RunAb(kRows, {}, {"--factor=0"}, {"--filter=single"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.all, ContainsRegex("NEW fails: the check failed"));
}

TEST(Harness, LeavesNoScratchFilesWhenAbIsStoppedDuringSetUp) {
  for (const char* signal : {"TERM", "KILL"}) {
    const fs::path folder = NewFolder();
    const Outcome outcome = RunProgram({"sh", "-c", R"sh(
        tools/ab "$0" "$0" --filter=stuck -- --scratch="$1" &
        until [ "$(ls "$1" | wc -l)" = 2 ]; do sleep 0.05; done
        kill -"$2" $!
        wait $!
        while [ "$2" = KILL ] && [ -n "$(ls "$1")" ]; do sleep 0.05; done)sh",
                                        kRows, folder, signal});
    EXPECT_TRUE(fs::is_empty(folder)) << signal << outcome.all;
  }
}

}  // namespace
}  // namespace recperf
