#include <gmock/gmock.h>

#include "bench/input/reuse_histogram_file.h"
#include "lib/core/error.h"
#include "tests/bench/input/temp_file.h"

namespace recperf::bench {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

const std::string kBlock =
    "made_up.pt\r\nAvg # of indices: 1000\r\nAvg # of unique cols: 300\r\nAvg col size: 3.3\r\n"
    "Histogram of col sizes:\r\n(0, 1]: 0.5\r\n(1, 4]: 0.3\r\n(4+: 0.2\r\n[0, 1, 4]\r\n"
    "Ratio of index distribution at different column sizes:\r\n"
    "(0, 1]: 0.15\r\n(1, 4]: 0.25\r\n(4+: 0.6\r\n[0, 1, 4]\r\n\r\n";

std::string Replaced(std::string_view from, std::string_view to) {
  return std::string(kBlock).replace(kBlock.find(from), from.size(), to);
}

TEST(ReuseHistogram, ReadsTheFirstBlock) {
  const ReuseHistogram histogram = ReadReuseHistogram(TempFile(kBlock + Replaced("300", "500")));
  EXPECT_DOUBLE_EQ(histogram.mean_reuse, 1000.0 / 300);
  EXPECT_THAT(histogram.buckets, ElementsAre(FieldsAre(1, 1, 0.15, 0.5), FieldsAre(2, 4, 0.25, 0.3),
                                             FieldsAre(5, 8, 0.6, 0.2)));
}

TEST(ReuseHistogram, RefusesWithTheCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "not locality statistics"},
      {kBlock.substr(0, kBlock.rfind("(4+")), "cut off"},
      {Replaced("0.25", "0,25"), "'0,25' is not a number"},
      {Replaced("0.25", "0.95"), "add up to 1"},
      {Replaced("0.25", "nan"), "add up to 1"},
      {Replaced("300", "0"), "mean reuse"},
  };
  for (const auto& [text, cause] : cases) {
    try {
      ReadReuseHistogram(TempFile(text));
      ADD_FAILURE() << "accepted " << text;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr(cause));
    }
  }
}

}  // namespace
}  // namespace recperf::bench
