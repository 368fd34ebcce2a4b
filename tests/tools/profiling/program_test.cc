// Runs the tool on mock.sh's benchmark and nsys.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/run_program.h"

namespace recperf {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Profile : public ::testing::Test {
 protected:
  Profile() {
    for (const char* folder : {"bin", "tmp", "typed in"}) fs::create_directory(root_ / folder);
    for (const char* role : {"benchmark", "nsys", "sqlite3", "micromamba", "df"}) {
      fs::copy_file("tests/tools/profiling/mock.sh", root_ / "bin" / role);
    }
    // A PATH of its own, so that a real nsys is never found.
    RunProgram({"bash", "-c",
                "for t in bash cp dirname flock grep mkdir rm sha256sum sleep touch; do "
                "ln -s \"$(command -v $t)\" \"$0\"; done",
                root_ / "bin"});
  }

  Outcome Run(const std::vector<std::string>& flags, const std::string& variable = "UNUSED=") {
    std::vector<std::string> command = {
        "env",
        "PATH=" + (root_ / "bin").string(),
        "MOCK=" + root_.string(),
        "TMPDIR=" + (root_ / "tmp").string(),
        "XDG_CACHE_HOME=" + (root_ / "cache").string(),
        "BUILD_WORKING_DIRECTORY=" + here_.string(),
        variable,
        "bash",
        "-c",
        R"(echo $$ >"$MOCK/tool"; exec "$0" "$@" </dev/null)",
        "tests/tools/profiling/profile",
        "--binary=../bin/benchmark",
    };
    if (!whole_program_) command.emplace_back("--benchmark_filter=good/c");
    command.insert(command.end(), flags.begin(), flags.end());
    const Outcome outcome = RunProgram(command);
    EXPECT_TRUE(fs::is_empty(root_ / "tmp"));
    return outcome;
  }

  std::vector<std::string> Files() const {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(here_))
      names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }

  std::string Calls() const { return ReadText(root_ / "calls"); }

  bool whole_program_ = false;
  const fs::path root_ = NewFolder();
  const fs::path here_ = root_ / "typed in";
};

TEST_F(Profile, TakesAnyProgramOrAnEarlierReport) {
  whole_program_ = true;
  Run({"--seconds=1.5", "--", "touch", "made", "--no-dereference"});
  EXPECT_THAT(Calls(),
              ContainsRegex("nsys profile --env-var=TMPDIR=.* --duration=2 .*/touch made --no"));
  EXPECT_THAT(Run({"--", "touch", "made"}).out, HasSubstr("  copy "));
  EXPECT_THAT(Files(), ElementsAre("made", "touch.nsys-rep"));
  EXPECT_THAT(Run({"touch.nsys-rep"}).out, HasSubstr("  copy "));
  EXPECT_THAT(Run({"made"}).all, HasSubstr("is not one nsys report"));
  EXPECT_THAT(Run({"--", "absent.py"}).all, HasSubstr("put its interpreter first"));
}

TEST_F(Profile, CapturesTheTimedRangeIntoTheUsersFolder) {
  const Outcome outcome = Run({"-o", "100%p", "--side=ours", "--seconds=2", "--threads", "3"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.all;
  EXPECT_THAT(Files(), ElementsAre("100%p.nsys-rep"));
  EXPECT_THAT(outcome.out, ContainsRegex("\n  copy +3.00 µs +75.0%"));
  EXPECT_THAT(Calls(), ContainsRegex("nsys profile .*--nvtx-capture=timed@recperf.*"
                                     "--trace=nvtx,osrt .*--capture=2 --side=ours .*--threads 3"));
}

TEST_F(Profile, GivesEachRowItsOwnReport) {
  EXPECT_EQ(Run({"--benchmark_filter=good", "-o", "x.nsys-rep"}).exit_code, 0);
  EXPECT_EQ(Run({}).exit_code, 0);
  EXPECT_THAT(Files(),
              ElementsAre("good-c.nsys-rep", "x.good-a-b-n-1.nsys-rep", "x.good-c.nsys-rep"));
  EXPECT_THAT(ReadText(here_ / "x.good-c.nsys-rep"), HasSubstr("^good/c/manual_time$"));
}

TEST_F(Profile, ReplacesOnlyReports) {
  Run({});
  EXPECT_THAT(Run({}).out, HasSubstr("replaced "));
  std::ofstream(here_ / "good-c.nsys-rep") << "notes";
  const Outcome outcome = Run({});
  EXPECT_EQ(outcome.exit_code, 2);
  EXPECT_THAT(outcome.all, HasSubstr("is not an nsys report"));
  EXPECT_EQ(ReadText(here_ / "good-c.nsys-rep"), "notes");
}

TEST_F(Profile, TracesCudaOnAGpu) {
  EXPECT_THAT(Run({}).out, Not(HasSubstr("GPU")));
  EXPECT_THAT(Run({"--device", "cuda:1"}).out, ContainsRegex("GPU per iteration.*copy +250 ns"));
  EXPECT_THAT(Calls(), ContainsRegex("--trace=cuda,nvtx,osrt .*--device=cuda:1"));
}

TEST_F(Profile, AnNsysFlagReplacesTheDefault) {
  Run({"--nsys-flag=--sample=process-tree"});
  EXPECT_THAT(Calls(), HasSubstr(" --sample=process-tree "));
  EXPECT_THAT(Calls(), Not(HasSubstr("--sample=none")));
}

TEST_F(Profile, GoesOnPastBadRows) {
  const Outcome outcome = Run({"--benchmark_filter=good/c|skips|fails|crashes"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("skipped: no GPU.*FAILED: wrong sum.*139: out of memory"));
  EXPECT_THAT(Files(), ElementsAre("good-c.nsys-rep"));
  EXPECT_EQ(Run({"--benchmark_filter=good/c|skips"}).exit_code, 0);
  EXPECT_EQ(Run({"--benchmark_filter=skips"}).exit_code, 1);
  EXPECT_THAT(Run({}, "MOCK_NO_REPORT=1").out, HasSubstr("nsys captured nothing"));
}

TEST_F(Profile, RefusesBadUsageBeforeRunningNsys) {
  for (const auto& [flag, mention] : {std::pair{"--bad", "unknown argument '--bad'"},
                                      {"--benchmark_filter=nothing", "lists no benchmarks"},
                                      {"--benchmark_out=r.json", "drop --benchmark_out"},
                                      {"--capture=1", "--seconds"},
                                      {"--seconds=0", "--seconds"},
                                      {"--binary=absent", "is not a program"},
                                      {"--output=absent/x", "folder that exists"}}) {
    const Outcome outcome = Run({flag});
    EXPECT_EQ(outcome.exit_code, 2) << flag;
    EXPECT_THAT(outcome.all, HasSubstr(mention));
  }
  EXPECT_THAT(Calls(), Not(HasSubstr("nsys profile")));
}

TEST_F(Profile, InstallsNsysOnlyWhenAskedAndOnlyOnce) {
  EXPECT_EQ(Run({"--install-nsys"}).exit_code, 0);
  fs::remove(root_ / "bin/nsys");
  fs::remove(root_ / "bin/sqlite3");
  const Outcome refused = Run({});
  EXPECT_EQ(refused.exit_code, 2);
  EXPECT_THAT(refused.all, HasSubstr("--install-nsys"));
  EXPECT_THAT(Calls(), Not(HasSubstr("micromamba")));

  EXPECT_EQ(Run({"--install-nsys"}).exit_code, 0);
  EXPECT_THAT(Calls(), HasSubstr("conda-forge --no-deps nsight-compute="));
  fs::remove(root_ / "bin/micromamba");
  EXPECT_EQ(Run({}).exit_code, 0);
}

TEST_F(Profile, ASignalLeavesNothingBehind) {
  EXPECT_NE(Run({"--benchmark_filter=hangs"}).exit_code, 0);
  EXPECT_EQ(kill(std::stoi(ReadText(root_ / "pid")), 0), -1);
  EXPECT_THAT(Files(), IsEmpty());
}

}  // namespace
}  // namespace recperf
