// Finds the boxes that meet another, without looking at them all. Each node halves its boxes and
// knows their hull, so among n rows, columns or cells of a grid, k are found in about log n + k
// steps.

#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "lib/wrappers/box.h"

namespace recperf::internal {

class BoxTree {
 public:
  // REQUIRES: valid boxes of one rank, which outlive it.
  explicit BoxTree(std::vector<const Box*> boxes);

  // For each box that shares elements with this one: its position, and those elements.
  std::vector<std::pair<size_t, Box>> Meeting(const Box& box) const;

 private:
  // Node i has the children 2i + 1 and 2i + 2, and the boxes order_[begin] to order_[end - 1].
  void Build(size_t node, size_t begin, size_t end);
  void Search(size_t node, size_t begin, size_t end, const Box& box,
              std::vector<std::pair<size_t, Box>>& found) const;

  std::vector<const Box*> boxes_;
  std::vector<size_t> order_;
  std::vector<Box> hulls_;
};

}  // namespace recperf::internal
