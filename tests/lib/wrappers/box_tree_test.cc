#include "lib/wrappers/box_tree.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "lib/wrappers/boxes.h"

namespace recperf::internal {
namespace {

TEST(BoxTreeTest, FindsWhatLookingAtAllBoxesFinds) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 200; ++trial) {
    const auto any_box = [&, dims = trial % 4] {
      Box box;
      for (int d = 0; d < dims; ++d) {
        box.offset.push_back(below(30));
        box.size.push_back(below(12));
      }
      return box;
    };
    std::vector<Box> boxes(below(100));
    std::ranges::generate(boxes, any_box);
    const Box wanted = any_box();
    std::vector<const Box*> addresses;
    std::vector<std::pair<size_t, Box>> expected;
    for (const Box& box : boxes) {
      if (const auto common = Intersect(wanted, box))
        expected.emplace_back(addresses.size(), *common);
      addresses.push_back(&box);
    }
    auto found = BoxTree(addresses).Meeting(wanted);
    std::ranges::sort(found);
    EXPECT_TRUE(found == expected) << "trial " << trial;
  }
}

TEST(BoxTreeTest, AnOverlapIsFoundAtTheEndOfALargeGrid) {
  std::vector<Box> boxes(10'000);
  for (int64_t i = 0; i < 10'000; ++i) boxes[i] = {{i / 100, i % 100}, {1, 1}};
  EXPECT_FALSE(FindOverlap(boxes));
  boxes[9998].size[1] = 2;
  EXPECT_EQ(FindOverlap(boxes), (std::pair<size_t, size_t>(9998, 9999)));
}

}  // namespace
}  // namespace recperf::internal
