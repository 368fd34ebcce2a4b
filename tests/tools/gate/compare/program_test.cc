#include <gmock/gmock.h>

#include <ranges>

#include "tests/support/run_program.h"

namespace recperf {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

const fs::path kCases = "tests/tools/gate/compare/cases";

Outcome RunCase(const std::string& name, std::vector<std::string> flags = {}) {
  flags.insert(flags.begin(),
               {"tools/compare", kCases / name / "base.json", kCases / name / "new.json"});
  return RunProgram(flags);
}

TEST(CompareProgram, GivesEveryCaseItsExitCodeAndMention) {
  std::ifstream table(kCases / "expected.tsv");
  std::string line;
  std::getline(table, line);
  int cases = 0;
  for (std::string name, codes, mention; table >> name >> codes >> mention; ++cases) {
    std::getline(table, line);
    for (const char* format : {"console", "json"}) {
      SCOPED_TRACE(::testing::Message() << name << ", " << format << ":" << line);
      const Outcome outcome = RunCase(name, {"--format", format});
      EXPECT_THAT(codes, HasSubstr(std::to_string(outcome.exit_code))) << outcome.all;
      EXPECT_THAT(outcome.all, HasSubstr(mention == "-" ? "" : mention));
    }
  }
  EXPECT_EQ(cases, std::ranges::count_if(fs::directory_iterator(kCases),
                                         [](const auto& entry) { return entry.is_directory(); }));
}

TEST(CompareProgram, TakesThresholdFilterAcceptAndRename) {
  EXPECT_EQ(RunCase("clear_regression", {"--threshold", "150%"}).exit_code, 0);
  EXPECT_EQ(RunCase("same_distribution", {"--threshold=1"}).exit_code, 1);
  EXPECT_EQ(RunCase("clear_regression", {"--benchmark_filter=-Embedding"}).exit_code, 0);
  EXPECT_EQ(RunCase("clear_regression", {"--accept", "BM_EmbeddingBag"}).exit_code, 0);
  EXPECT_EQ(RunCase("clear_regression", {"--counters-only"}).exit_code, 0);
  EXPECT_THAT(RunCase("renamed", {"--rename", "BM_JaggedToDense", "BM_Other"}).out,
              HasSubstr("BM_Other/32"));
}

TEST(CompareProgram, SeesASlowdownBehindACounterNamedLikeAField) {
  const fs::path folder = NewFolder();
  for (const char* counter : {"real_time", "skipped"}) {
    for (const auto& [file, ns] : {std::pair{"base.json", 500}, std::pair{"new.json", 800}}) {
      std::ofstream out(folder / file);
      for (int i = 0; i < 10; ++i) {
        out << (i == 0 ? R"({"benchmarks": [)" : ",") << R"({"name": "sort", "real_time": )"
            << ns + i << R"(, "time_unit": "ns", ")" << counter << R"(": 4.0e+00})";
      }
      out << "]}";
    }
    const Outcome outcome =
        RunProgram({"tools/compare", folder / "base.json", folder / "new.json"});
    EXPECT_EQ(outcome.exit_code, 1) << outcome.all;
  }
}

TEST(CompareProgram, RefusesBadFlags) {
  for (const char* flag : {"--threshold=nan", "--threshold=-1", "--threshold=5x", "--filter=(",
                           "--filter=nothing", "--metric=cpu", "--json-out=no/such/folder.json"}) {
    EXPECT_EQ(RunCase("clear_regression", {flag}).exit_code, 2) << flag;
  }
}

TEST(CompareProgram, WritesFilesButNeverOverAnInput) {
  const fs::path folder = NewFolder();
  const std::string original = ReadText(kCases / "renamed/base.json");
  std::ofstream(folder / "a.json") << original;
  fs::create_symlink(folder / "a.json", folder / "link");
  const std::string input = folder / "a.json";
  EXPECT_EQ(RunProgram({"tools/compare", input, input, "--json-out", folder / "link"}).exit_code,
            2);
  EXPECT_EQ(RunProgram({"tools/compare", folder, folder, "--json-out", input}).exit_code, 2);
  EXPECT_EQ(ReadText(input), original);

  RunCase("renamed", {"--json-out", folder / "v.json", "--markdown-out", folder / "v.md"});
  EXPECT_THAT(ReadText(folder / "v.json"), HasSubstr("\"exit_code\": 1"));
  EXPECT_THAT(ReadText(folder / "v.md"), HasSubstr("### FAIL: 1 missing, 1 added, 1 unchanged"));
}

}  // namespace
}  // namespace recperf
