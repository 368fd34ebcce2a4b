#include "lib/wrappers/box_tree.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "lib/wrappers/boxes.h"

namespace recperf::internal {
namespace {

constexpr size_t kLeafBoxes = 8;

}  // namespace

BoxTree::BoxTree(std::vector<const Box*> boxes) : boxes_(std::move(boxes)) {
  for (size_t i = 0; i < boxes_.size(); ++i) {
    if (std::ranges::count(boxes_[i]->size, 0) == 0) order_.push_back(i);
  }
  Build(0, 0, order_.size());
}

void BoxTree::Build(size_t node, size_t begin, size_t end) {
  if (end - begin <= kLeafBoxes) return;
  const std::span<size_t> members = std::span(order_).subspan(begin, end - begin);
  Box hull = *boxes_[members[0]];
  // How many of the boxes fit side by side in a dimension is its length over their summed lengths.
  std::vector<double> crowding(hull.size.size());
  for (const size_t i : members) {
    Extend(hull, *boxes_[i]);
    for (size_t d = 0; d < crowding.size(); ++d)
      crowding[d] += static_cast<double>(boxes_[i]->size[d]);
  }
  for (size_t d = 0; d < crowding.size(); ++d) crowding[d] /= static_cast<double>(hull.size[d]);
  const size_t half = members.size() / 2;
  if (!crowding.empty()) {
    const size_t d = std::ranges::min_element(crowding) - crowding.begin();
    // Ties go by the other dimensions, so that a grid is cut along at most one broken line.
    std::ranges::nth_element(members, members.begin() + std::ssize(members) / 2, {}, [&](size_t i) {
      return std::tie(boxes_[i]->offset[d], boxes_[i]->offset);
    });
  }
  hulls_.resize(std::max(hulls_.size(), node + 1));
  hulls_[node] = std::move(hull);
  Build(2 * node + 1, begin, begin + half);
  Build(2 * node + 2, begin + half, end);
}

std::vector<std::pair<size_t, Box>> BoxTree::Meeting(const Box& box) const {
  std::vector<std::pair<size_t, Box>> found;
  Search(0, 0, order_.size(), box, found);
  return found;
}

void BoxTree::Search(size_t node, size_t begin, size_t end, const Box& box,
                     std::vector<std::pair<size_t, Box>>& found) const {
  if (end - begin <= kLeafBoxes) {
    for (const size_t i : std::span(order_).subspan(begin, end - begin)) {
      if (auto common = Intersect(box, *boxes_[i])) found.emplace_back(i, std::move(*common));
    }
  } else if (Meet(box, hulls_[node])) {
    const size_t middle = begin + (end - begin) / 2;
    Search(2 * node + 1, begin, middle, box, found);
    Search(2 * node + 2, middle, end, box, found);
  }
}

}  // namespace recperf::internal
