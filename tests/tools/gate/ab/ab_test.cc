#include <gmock/gmock.h>

#include <map>
#include <set>

#include "tests/tools/gate/ab/run_ab.h"

namespace recperf {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using Words = std::vector<std::string>;

const std::string kMadeUp = "tests/tools/gate/ab/made_up_benchmark";
const std::string kForeign = "tests/tools/gate/ab/foreign_benchmark";

void Expect(const Outcome& outcome, int exit_code, const std::string& pattern) {
  EXPECT_EQ(outcome.exit_code, exit_code) << outcome.all;
  EXPECT_THAT(outcome.all, ContainsRegex(pattern));
}

Outcome Lockstep(const Words& base, const Words& next, const Words& flags = {}) {
  return RunAb(kMadeUp, base, next, flags);
}

TEST(Lockstep, JudgesAgainstTheThreshold) {
  Expect(Lockstep({"a=1", "b=1"}, {"a=1.04", "b=0.5", "c=1"}), 0,
         "PASS: 1 improvement, 1 added, 1 unchanged");
  Expect(Lockstep({"a=1"}, {"a=1.04"}, {"--threshold=2"}), 1, "regression +1 us +1.04 us +\\+4.0%");
}

TEST(Lockstep, UsesFreshProcessesAndPinsThem) {
  const std::string log = NewFolder() / "log";
  Expect(Lockstep({}, {}, {"--", "a=1", "b=1", "--log=" + log}), 0, "2 unchanged");
  std::map<std::string, std::set<int>> processes;
  std::ifstream lines(log);
  int pid = 0;
  for (std::string request; lines >> pid && std::getline(lines, request);) {
    processes[request].insert(pid);
  }
  EXPECT_EQ(processes[" open a"].size(), 6);
  EXPECT_EQ(processes[" pin "], processes[" open a"]);
}

TEST(Lockstep, TakesMediansOfSlicesButTotalsOfBlocks) {
  Expect(Lockstep({"a=1"}, {"a=spiky"}), 0, "1 unchanged");
  Expect(Lockstep({"a=1"}, {"a=spiky_blocks"}), 1, "1 regression");
}

TEST(Lockstep, ReportsEachKindOfTroubleAndGoesOn) {
  Expect(Lockstep({"a=1", "b=1"}, {"a=crash", "b=1"}), 1,
         "a  \\(NEW was killed by SIGKILL: last words\\).*1 failed, 1 unchanged");
  Expect(Lockstep({"a=1"}, {"a=hang"}, {"--hang-timeout=1"}), 1, "NEW hung");
  Expect(Lockstep({"a=1"}, {"a=slow_set_up"}, {"--hang-timeout=1"}), 1, "NEW hung");
  Expect(Lockstep({"a=slow_set_up"}, {"a=crash_in_set_up"}, {"--budget=1"}), 1, "NEW was killed");
  Expect(Lockstep({"a=crash"}, {"a=1"}), 3, "BASE was killed");
  Expect(Lockstep({"a=1"}, {"a=fail"}), 1, "NEW fails: wrong.x09output");
  Expect(Lockstep({"a=1"}, {"a=skip"}), 1, "missing.*no GPU");
  Expect(Lockstep({"a=1"}, {"a=more_allocs"}), 1, "allocs 1 -> 2");
  Expect(Lockstep({"a=1", "b=1"}, {"a=1"}), 1, "1 missing");
  Expect(Lockstep({"a=fail", "b=1"}, {"a=1", "b=1"}), 0, "1 not measured");
  Expect(Lockstep({"a=skip"}, {"a=skip"}), 3, "no benchmark was measured");
  Expect(Lockstep({"a=1"}, {"b=1"}), 3, "no benchmark name in common");
  Expect(Lockstep({"a=1", "--build_mode=opt"}, {"a=9", "--build_mode=dbg"}), 3, "build_mode");
}

TEST(Lockstep, ASetUpThatOutlastsTheBudgetStarvesNoOtherRow) {
  Expect(Lockstep({}, {}, {"--budget=6", "--", "a=slow_set_up", "b=1"}), 3,
         "time ran out.*1 inconclusive, 1 unchanged");
}

TEST(Lockstep, FiltersAcceptsAndRenames) {
  Expect(Lockstep({"a=1", "b=1"}, {"a=1", "b=crash"}, {"--benchmark_filter=a"}), 0, "1 unchanged");
  Expect(Lockstep({"a/x=1"}, {"a/x=2"}, {"--accept=a"}), 0, "accepted.*\\+100.0%");
  Expect(Lockstep({"a/x=1"}, {"b/x=2"}, {"--rename", "a", "b"}), 1, "regression.*b/x");
}

TEST(Lockstep, SaysWhenBothSidesLoadOneLibrary) {
  const std::string copy = NewFolder() / "copy";
  std::filesystem::copy_file(kMadeUp, copy);
  const auto with_library = [&](const std::string& library) {
    Words command = AbCommand();
    command.insert(command.end(), {kMadeUp, copy, "--base-arg=--library=" + kMadeUp,
                                   "--new-arg=--library=" + library, "--", "a=1"});
    return RunProgram(command);
  };
  Expect(with_library(kMadeUp), 0, "the same librecperf.so");
  EXPECT_THAT(with_library(kForeign).all, Not(HasSubstr("librecperf")));
}

TEST(Lockstep, WarnsOfOneBinaryOnlyIfItsArgumentsAreTheSameToo) {
  const std::string library = "--library=" + kMadeUp;
  Expect(Lockstep({"a=1", library}, {"a=1", library}), 0, "the same binary");
  EXPECT_THAT(Lockstep({"a=1", library}, {"a=1.01", library}).all, Not(HasSubstr("the same")));
}

TEST(Lockstep, FindsBinariesOnThePath) {
  Words command = AbCommand();
  const std::filesystem::path binary = std::filesystem::absolute(kMadeUp);
  command.insert(command.begin() + 1, "PATH=/nowhere:" + binary.parent_path().string());
  command.insert(command.end(), {binary.filename(), binary.filename(), "--", "a=1"});
  Expect(RunProgram(command), 0, "1 unchanged");
}

TEST(Lockstep, TellsThePlainOpFromTheWrappedOne) {
  const Outcome outcome =
      Lockstep({"wrappers/a=1,1", "wrappers/b=1,1", "wrappers/c=1,1", "wrappers/d=1,1", "e=1"},
               {"wrappers/a=2,1", "wrappers/b=1,2", "wrappers/c=2,2", "wrappers/d=1,1", "e=1"},
               {"--judge-baselines"});
  Expect(outcome, 1, "4 regression, 5 unchanged");
  EXPECT_THAT(outcome.out, HasSubstr("Only the wrapped op is slower: wrappers/a\n"));
  EXPECT_THAT(outcome.out, HasSubstr("Only the plain op is slower: wrappers/b\n"));
  EXPECT_THAT(outcome.out,
              HasSubstr("Both the plain op and the wrapped op are slower: wrappers/c\n"));
  EXPECT_THAT(outcome.out, HasSubstr("nor the wrapped op is slower: wrappers/d\n"));
}

TEST(Lockstep, DoesNotSpeakToAnotherVersion) {
  Expect(Lockstep({"a=1", "--version=2"}, {"a=1"}), 3, "BASE lacks this version");
}

TEST(WholeRuns, JudgeAStockBinary) {
  Expect(RunAb(kForeign, {}, {}), 0, "whole runs alternated.*PASS: 2 unchanged");
  Expect(RunAb(kForeign, {}, {"slow"}), 1, "\\+25.0% .*BM_Odd.*1 regression");
  Expect(RunAb(kForeign, {}, {"lost"}), 1, "1 missing");
  Expect(RunAb(kForeign, {}, {"fail"}), 1, "NEW fails: wrong output");
  Expect(RunAb(kForeign, {}, {"crash"}), 1, "SIGKILL.*1 failed, .*1 unchanged");
  Expect(RunAb(kForeign, {}, {"hang"}, {"--hang-timeout=1", "--filter=Odd"}), 1, "NEW hung");
}

TEST(Usage, RefusesWhatCannotBeCompared) {
  Expect(RunProgram({"tools/ab", kMadeUp}), 2, "BASE_BINARY NEW_BINARY");
  Expect(RunProgram({"tools/ab", kMadeUp, kMadeUp, "--against=main"}), 2, "or --against");
  Expect(RunProgram({"tools/ab", kMadeUp, "absent"}), 2, "absent does not exist");
  Expect(RunProgram({"tools/ab", "tests", kMadeUp}), 2, "not a program");
  Expect(RunAb("/bin/true", {}, {}), 2, "lists no benchmark");
  Expect(RunAb("/bin/false", {}, {}), 2, "exited with 1");
  Expect(Lockstep({"a=1"}, {"a=1"}, {"--benchmark_filter=z"}), 2, "matches no benchmark");
}

}  // namespace
}  // namespace recperf
