#include "tools/gate/verdict/render.h"

#include <gmock/gmock.h>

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
