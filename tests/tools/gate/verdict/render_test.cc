#include "tools/gate/verdict/render.h"

#include <gmock/gmock.h>

#include <fstream>

#include "lib/core/error.h"
#include "tools/gate/verdict/read_json.h"

namespace recperf::verdict {
namespace {

using ::testing::HasSubstr;

Comparison OneRow(const std::string& name) {
  return {.rows = {{.name = name,
                    .verdict = Verdict::kRegression,
                    .base = 930,
                    .next = 1950,
                    .change = 1.097,
                    .interval = {{1, 1.2}},
                    .counters = {{"allocs", 1, std::nullopt, true}}}}};
}

TEST(Render, ConsoleKeepsMarkupAndDefusesControls) {
  const std::string text = RenderConsole(OneRow("<a|b>\x1b[2J\n\xc2\x9b"));
  EXPECT_THAT(text, HasSubstr("930 ns  1.95 us  +109.7%  +100.0% to +120.0%"));
  EXPECT_THAT(text, HasSubstr(R"(<a|b>\x1b[2J\x0a\u009b  (allocs 1 -> lost))"));
  EXPECT_THAT(text, ::testing::EndsWith("FAIL: 1 regression\n"));
}

TEST(Render, NamesCausesAndReadsThemBack) {
  Comparison comparison = OneRow("a");
  RowVerdict& row = comparison.rows[0];
  row.causes = {{"<my|stage>", 1000, {{-20, 2020}}}};
  row.stages = {{"wait", 500, 300}};
  row.detectable = 0.012;
  comparison.bisection = {.commits = {"abc"}};
  for (const char* part : {"\n    +1.00 us in <my|stage> (-20.0 ns to +2.02 us)\n",
                           "-200 ns in the stage wait (500 ns -> 300 ns)", "a slowdown of 1.2%,"}) {
    EXPECT_THAT(RenderConsole(comparison), HasSubstr(part));
  }
  EXPECT_THAT(RenderMarkdown(comparison), HasSubstr(R"(in &lt;my\|stage&gt;)"));

  const std::string path = testing::TempDir() + "/verdict.json";
  const std::string json = RenderJson(comparison);
  std::ofstream(path) << "\ufeff" << json;
  EXPECT_EQ(RenderJson(ReadVerdict(path).value()), json);
  std::ofstream(path) << json.substr(0, json.size() / 2);
  EXPECT_THROW(ReadVerdict(path), InputError);
  std::ofstream(path) << R"({"benchmarks": []})";
  EXPECT_FALSE(ReadVerdict(path));
}

TEST(Render, CountersHaveTheDigitsThatTellThemApart) {
  Comparison comparison = OneRow("a");
  comparison.rows[0].counters = {{"far", 1 / 3.0, 2 / 3.0, true}, {"near", 0.5, 0.50000001, true}};
  EXPECT_THAT(RenderConsole(comparison),
              HasSubstr("far 0.333333 -> 0.666667; near 0.5 -> 0.50000001"));
}

TEST(Render, MarkdownKeepsNamesAsText) {
  EXPECT_THAT(RenderMarkdown(OneRow("<b>&|*[`x`](a://b)")),
              HasSubstr(R"(| &lt;b&gt;&amp;\|\*\[\`x\`\](a:\//b) |)"));
}

TEST(Render, JsonEscapesAndWritesNull) {
  const std::string text = RenderJson(OneRow("\"\n\xff"));
  EXPECT_THAT(text, HasSubstr(R"({"name":"\"\n\ufffd",)"));
  EXPECT_THAT(text, HasSubstr(R"("interval":[1.0,1.2],"p":null)"));
}

}  // namespace
}  // namespace recperf::verdict
