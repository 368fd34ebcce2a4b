// Runs every case of wrappers.json, or of the file that RECPERF_CASES names, as a test of its own.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "lib/core/text.h"
#include "lib/support/user_files.h"
#include "tests/conformance/ops.h"

namespace recperf::conformance {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

fs::path CasesPath() {
  constexpr const char* kBundled = "tests/wrappers.json";
  const char* given = std::getenv("RECPERF_CASES");
  if (given == nullptr || *given == '\0') return kBundled;
  // `bazel test` does not say where it was typed, so take the workspace, which runfiles link to.
  if (std::getenv("BUILD_WORKING_DIRECTORY") == nullptr && std::getenv("TEST_SRCDIR") != nullptr &&
      *given != '~') {
    return fs::canonical(kBundled).parent_path().parent_path() / given;
  }
  return UserPath(given);
}

struct Case {
  std::string name;
  Json json;
  // Set if the file could not be read.
  std::string problem;
};

void PrintTo(const Case& test_case, std::ostream* out) { *out << test_case.name; }

std::vector<Case> ReadCases() {
  fs::path path;
  try {
    path = CasesPath();
    std::ifstream file(path);
    if (!fs::is_regular_file(path) || !file) throw BadCase("there is no such readable file");
    const auto refuse_depth = [](int depth, Json::parse_event_t, const Json&) {
      return depth <= 64 ? true : throw BadCase("it is nested more than 64 levels deep");
    };
    const Json all = Json::parse(file, refuse_depth);
    std::vector<Case> cases;
    for (const Json& json : all.at("cases").get_ref<const Json::array_t&>()) {
      // GoogleTest needs unique names of letters, digits and underscores.
      std::string name = StrFormat("{}_{}", cases.size(), json.value("id", ""));
      std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
      cases.push_back({name, json});
    }
    if (cases.empty()) throw BadCase("it has no cases");
    return cases;
  } catch (const std::exception& error) {
    return {{"file", {}, StrFormat("cannot use {}: {}", path.string(), error.what())}};
  }
}

class Conformance : public testing::TestWithParam<Case> {};

TEST_P(Conformance, Passes) {
  ASSERT_THAT(GetParam().problem, IsEmpty());
  EXPECT_THAT(RunCase(GetParam().json), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Cases, Conformance, testing::ValuesIn(ReadCases()),
                         [](const auto& info) { return info.param.name; });

TEST(RunnerTest, NoticesEveryKindOfFault) {
  const auto run = [](const char* op, const char* expected, int rows = 3) {
    return RunCase(
        {{"op", op},
         {"input", {{"sharding", "row_wise"}, {"rows", rows}, {"cols", 4}, {"world_size", 2}}},
         {"expected", Json::parse(expected)}});
  };
  const auto fault = [](const char* text) { return ElementsAre(HasSubstr(text)); };
  EXPECT_THAT(run("plan.shards", R"({"sizes": [[2, 4], [1, 4]]})"), IsEmpty());
  EXPECT_THAT(run("plan.shards", R"({"sizes": [[2, 4], [2, 4]]})"), fault("sizes[1][0] is 1"));
  EXPECT_THAT(run("plan.shards", R"({"sizes": [[2, 4]]})"), fault("result.sizes is"));
  EXPECT_THAT(run("plan.shards", R"({"ranks": [0, 1]})"), fault("not a field"));
  EXPECT_THAT(run("plan.shards", R"({"sizes": []})", 0), fault("failed"));
  EXPECT_THAT(run("plan.shards", R"("error")"), fault("no error"));
  EXPECT_THAT(run("plan.new", R"("error")"), fault("unknown op"));
  EXPECT_THAT(run("kt.construct", R"("error")"), fault("cannot be run"));
}

}  // namespace
}  // namespace recperf::conformance
