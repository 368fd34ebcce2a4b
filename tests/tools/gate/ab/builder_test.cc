// --against and --libtorch, in a small repository whose tools/bazel is a mock.

#include <gmock/gmock.h>

#include "tests/tools/gate/ab/run_ab.h"

namespace recperf {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

// "Builds" a benchmark with the rows of the tree's file `rows`, or else of the libtorch's.
constexpr const char* kMockBazel = R"(#!/bin/sh
for argument; do
  case $argument in --symlink_prefix=*) out=${argument#*=}bin/bench ;; esac
done
rows=$(cat "${LIBTORCH_ROOT:-.}/rows") || exit 1
program=$out/${argument#*:}
mkdir -p "$out"
printf '#!/bin/sh\nexec "$MADE_UP" %s "$@"\n' "$rows" >"$program"
chmod +x "$program"
)";

class BuilderTest : public ::testing::Test {
 protected:
  BuilderTest() {
    fs::create_directories(tree_ / "tools");
    std::ofstream(tree_ / "tools/bazel") << kMockBazel;
    fs::permissions(tree_ / "tools/bazel", fs::perms::owner_all);
    std::ofstream(tree_ / "rows") << "a=1";
    Shell("git init -q .. && git add . && git -c user.name=A -c user.email=a@b commit -qm first");
  }

  std::string Shell(const std::string& script) const {
    const Outcome outcome = RunProgram({"sh", "-c", "cd \"$0\" && " + script, tree_});
    EXPECT_EQ(outcome.exit_code, 0) << outcome.all;
    return outcome.out;
  }

  Outcome Ab(std::vector<std::string> flags) const {
    const std::vector<std::string> ab = AbCommand();
    flags.insert(flags.begin(), ab.begin(), ab.end());
    flags.insert(
        flags.begin(),
        {"env", "-u", "LIBTORCH_ROOT", "TMPDIR=" + scratch_.string(),
         "BUILD_WORKSPACE_DIRECTORY=" + tree_.string(), "GIT_DIR=" + (tree_ / "../.git").string(),
         "MADE_UP=" + fs::absolute("tests/tools/gate/ab/made_up_benchmark").string()});
    return RunProgram(flags);
  }

  const fs::path tree_ = NewFolder() / "work space";
  const fs::path scratch_ = NewFolder();
};

TEST_F(BuilderTest, ComparesTheWorkTreeWithACommitAndLeavesNoTrace) {
  std::ofstream(tree_ / "rows") << "a=2";
  const std::string list_files = "find .. -printf '%p %s %T@\\n' | sort";
  const std::string before = Shell(list_files);
  const Outcome outcome = Ab({"--against", "HEAD"});
  EXPECT_EQ(outcome.exit_code, 1) << outcome.all;
  EXPECT_THAT(outcome.out, HasSubstr("BASE //bench:suite at HEAD"));
  EXPECT_THAT(outcome.out, HasSubstr("+100.0%"));
  EXPECT_EQ(Shell(list_files), before);
  EXPECT_TRUE(fs::is_empty(scratch_));
}

TEST_F(BuilderTest, BisectsPastACommitThatDoesNotBuild) {
  const std::string commit = " && git add -A . && git -c user.name=A -c user.email=a@b commit -qm ";
  Shell("echo 'a=1 ' >rows" + commit + "same && echo a=2 >rows" + commit + "slower && rm rows" +
        commit + "broken && echo a=2.01 >rows" + commit + "mended && echo a=2 >rows" + commit +
        "last");
  const Outcome outcome = Ab({"--bisect", "HEAD~5", "HEAD"});
  EXPECT_EQ(outcome.exit_code, 1) << outcome.all;
  EXPECT_THAT(outcome.out, HasSubstr("the first slower commit is 'slower'"));
  EXPECT_THAT(Ab({"--bisect", "HEAD~4", "HEAD"}).out, HasSubstr("passed over: cannot build"));
  EXPECT_THAT(Ab({"--bisect", "HEAD", "HEAD~1"}).all, HasSubstr("must be an ancestor"));
  EXPECT_TRUE(fs::is_empty(scratch_));
}

TEST_F(BuilderTest, NamesABadCommitAndAFailedBuild) {
  EXPECT_THAT(Ab({"--against=--all"}).all, HasSubstr("cannot find the commit '--all'"));
  fs::remove(tree_ / "rows");
  const Outcome outcome = Ab({"--against=HEAD", "--target=//bench:mine"});
  EXPECT_EQ(outcome.exit_code, 2);
  EXPECT_THAT(outcome.all, HasSubstr("cannot build //bench:mine in the work tree"));
  EXPECT_TRUE(fs::is_empty(scratch_));
}

TEST_F(BuilderTest, BuildsAgainstEachLibtorch) {
  Shell(
      "mkdir -p old/lib new/lib && touch old/lib/libtorch_cpu.so new/lib/libtorch_cpu.so && "
      "echo wrappers/a=1,1 >old/rows && echo wrappers/a=2,1 >new/rows");
  const Outcome outcome = Ab({"--libtorch", tree_ / "old", tree_ / "new"});
  EXPECT_EQ(outcome.exit_code, 1) << outcome.all;
  EXPECT_THAT(outcome.out, HasSubstr("Only the wrapped op is slower"));
  EXPECT_THAT(Ab({"--libtorch", tree_ / "old", tree_}).all, HasSubstr("lacks lib/libtorch_cpu.so"));
}

}  // namespace
}  // namespace recperf
