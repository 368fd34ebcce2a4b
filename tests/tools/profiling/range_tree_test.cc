#include "tools/profiling/range_tree.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>

namespace recperf::profiling {
namespace {

RangeTree Read(std::string events) {
  std::ranges::replace(events, '|', '\t');
  std::istringstream in(events);
  return ReadRangeTree(in);
}

// Two slices of ours around one of the baseline, with two workers of one name.
constexpr char kEvents[] = R"(thread|-9|0|2||io
thread|-9|0|3||io
range|0|10000|1||timed
range|100|200|1||draw
range|1000|3000|1|2|ours
range|1000|2500|1||step
range|1100|1600|1|10|copy
gpu|1200|1200|1|40|
range|1300|1800|2|7|read
range|1400|1900|3|9|read
range|1600|2100|1|30|copy
range|3000|7000|1|1|baseline
range|3100|6100|1||step
gpu|6500|6500|1|900|
range|6600|6900|2|5|read
range|7200|7300|4||stray
range|8000|10000|1|2|ours
range|8000|8500|1||step
)";

TEST(RangeTree, AttributesRangesToSidesThreadsAndParents) {
  EXPECT_EQ(RenderRangeTable(Read(kEvents), /*with_gpu=*/false),
            R"(range                  per iteration   share   self  calls    total  payload
ours                         1.00 µs  100.0%  50.0%      2  4.00 µs        2
  step                        500 ns   50.0%  25.0%      2  2.00 µs
    copy                      250 ns   25.0%  25.0%      2  1.00 µs       20
  on io:
    read                      250 ns   25.0%  25.0%      2  1.00 µs        8
baseline                     4.00 µs  100.0%  25.0%      1  4.00 µs        1
  step                       3.00 µs   75.0%  75.0%      1  3.00 µs
  on io:
    read                      300 ns    7.5%   7.5%      1   300 ns        5
between slices                                              2.00 µs
  draw                                                   1   100 ns
  on unnamed threads:
    stray                                                1   100 ns
)");
}

// Threads 7 and 8 of process 7, and the main thread of process 9.
TEST(RangeTree, GroupsAnyOtherProgramByProcess) {
  const RangeTree tree = Read(R"(range|100|500|117440519||ours
range|200|300|117440519||timed
range|200|400|117440520||read
range|700|900|117440519||ours
range|800|900|150994953||step
)");
  EXPECT_EQ(RenderRangeTable(tree, HasGpuWork(tree)),
            R"(range                  per call   share    self  calls   total  payload
process 7                800 ns  100.0%   25.0%      1  800 ns
  ours                   300 ns   75.0%   62.5%      2  600 ns
    timed                100 ns   12.5%   12.5%      1  100 ns
  on unnamed threads:
    read                 200 ns   25.0%   25.0%      1  200 ns
process 9                100 ns  100.0%    0.0%      1  100 ns
  step                   100 ns  100.0%  100.0%      1  100 ns
)");
}

TEST(RangeTree, GpuTimeGoesToEveryRangeAroundTheLaunch) {
  const RangeTree tree = Read(kEvents);
  const RangeNode& ours = tree.at("ours").caller;
  EXPECT_EQ(ours.gpu_ns, 40);
  EXPECT_EQ(ours.children.at("step").children.at("copy").gpu_ns, 40);
  EXPECT_EQ(tree.at("baseline").caller.gpu_ns, 900);
  EXPECT_EQ(tree.at("baseline").caller.children.at("step").gpu_ns, 0);
}

TEST(RangeTree, NamesCannotDriveTheTerminal) {
  EXPECT_THAT(RenderRangeTable(Read("range|0|9|1|1|ours\nrange|1|2|1||\x1b[2J\n"), false),
              ::testing::HasSubstr("\\x1b[2J"));
}

TEST(RangeTree, RefusesOtherText) {
  EXPECT_THROW(Read("Error: no such table\n"), std::runtime_error);
  EXPECT_THROW(Read("range|1.5|2|1||x\n"), std::runtime_error);
}

}  // namespace
}  // namespace recperf::profiling
