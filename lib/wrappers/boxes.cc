#include "lib/wrappers/boxes.h"

#include <algorithm>

#include "lib/core/text.h"
#include "lib/wrappers/box_tree.h"

namespace recperf::internal {
namespace {

int64_t End(const Box& box, size_t dim) { return box.offset[dim] + box.size[dim]; }

// The dimension in which the boxes start at the most different places.
size_t MostCutDimension(std::span<const Box> boxes) {
  size_t best = 0;
  size_t most = 0;
  std::vector<int64_t> starts(boxes.size());
  for (size_t d = 0; d < boxes[0].size.size(); ++d) {
    std::ranges::transform(boxes, starts.begin(), [&](const Box& box) { return box.offset[d]; });
    std::ranges::sort(starts);
    const size_t distinct = starts.size() - std::ranges::unique(starts).size();
    if (distinct > most) {
      most = distinct;
      best = d;
    }
  }
  return best;
}

std::optional<std::pair<size_t, size_t>> FindOverlapByTree(std::span<const Box> boxes) {
  std::vector<const Box*> all(boxes.size());
  std::ranges::transform(boxes, all.begin(), [](const Box& box) { return &box; });
  const BoxTree tree(std::move(all));
  for (size_t i = 0; i < boxes.size(); ++i) {
    for (const auto& [other, common] : tree.Meeting(boxes[i])) {
      if (other != i) return std::minmax(i, other);
    }
  }
  return std::nullopt;
}

}  // namespace

bool IsValidBox(const Box& box, size_t dims) {
  if (box.offset.size() != dims || box.size.size() != dims) return false;
  for (size_t d = 0; d < dims; ++d) {
    if (box.offset[d] < 0 || box.size[d] < 0 || box.size[d] > INT64_MAX - box.offset[d]) {
      return false;
    }
  }
  return true;
}

bool IsInside(const Box& box, std::span<const int64_t> size) {
  if (!IsValidBox(box, size.size())) return false;
  for (size_t d = 0; d < size.size(); ++d) {
    if (End(box, d) > size[d]) return false;
  }
  return true;
}

std::optional<int64_t> CheckedVolume(std::span<const int64_t> size) {
  // Zeros are skipped, so that the strides of an empty tensor cannot overflow either.
  int64_t volume = 1;
  for (const int64_t extent : size) {
    if (extent < 0 || __builtin_mul_overflow(volume, std::max<int64_t>(extent, 1), &volume)) {
      return std::nullopt;
    }
  }
  return std::ranges::count(size, 0) != 0 ? 0 : volume;
}

bool Meet(const Box& a, const Box& b) {
  for (size_t d = 0; d < a.size.size(); ++d) {
    if (std::max(a.offset[d], b.offset[d]) >= std::min(End(a, d), End(b, d))) return false;
  }
  return true;
}

void Extend(Box& hull, const Box& box) {
  for (size_t d = 0; d < box.size.size(); ++d) {
    const int64_t end = std::max(End(hull, d), End(box, d));
    hull.offset[d] = std::min(hull.offset[d], box.offset[d]);
    hull.size[d] = end - hull.offset[d];
  }
}

std::optional<Box> Intersect(const Box& a, const Box& b) {
  if (!Meet(a, b)) return std::nullopt;
  Box common = a;
  for (size_t d = 0; d < a.size.size(); ++d) {
    common.offset[d] = std::max(a.offset[d], b.offset[d]);
    common.size[d] = std::min(End(a, d), End(b, d)) - common.offset[d];
  }
  return common;
}

std::optional<std::pair<size_t, size_t>> FindOverlap(std::span<const Box> boxes) {
  if (boxes.size() < 2) return std::nullopt;
  if (boxes[0].size.empty()) return std::pair<size_t, size_t>(0, 1);
  // A sweep compares only boxes whose ranges meet in one dimension: n log n for rows or columns.
  const size_t d = MostCutDimension(boxes);
  std::vector<size_t> order;
  for (size_t i = 0; i < boxes.size(); ++i) {
    if (std::ranges::count(boxes[i].size, 0) == 0) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](size_t i) { return boxes[i].offset[d]; });
  size_t comparisons = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    const Box& box = boxes[order[i]];
    for (size_t j = i + 1; j < order.size() && boxes[order[j]].offset[d] < End(box, d); ++j) {
      if (Meet(box, boxes[order[j]])) return std::minmax(order[i], order[j]);
      // In a large grid it would compare each cell with its whole row.
      if (++comparisons > 32 * order.size()) return FindOverlapByTree(boxes);
    }
  }
  return std::nullopt;
}

std::vector<int64_t> UnionSize(std::span<const Box> boxes) {
  std::vector<int64_t> size(boxes[0].size.size(), 0);
  std::vector<std::pair<int64_t, int64_t>> ranges(boxes.size());
  for (size_t d = 0; d < size.size(); ++d) {
    std::ranges::transform(boxes, ranges.begin(),
                           [&](const Box& box) { return std::pair(box.offset[d], End(box, d)); });
    std::ranges::sort(ranges);
    int64_t counted_to = 0;
    for (const auto& [begin, end] : ranges) {
      size[d] += std::max<int64_t>(0, end - std::max(begin, counted_to));
      counted_to = std::max(counted_to, end);
    }
  }
  return size;
}

std::optional<std::string> TilingFault(std::span<const Box> boxes, std::span<const int64_t> size) {
  const std::optional<int64_t> volume = CheckedVolume(size);
  if (!volume) return StrFormat("the global size {} is impossible", Bracketed(size));
  for (const Box& box : boxes) {
    if (IsInside(box, size)) continue;
    return StrFormat("the shard {} is outside the global size {}", Describe(box), Bracketed(size));
  }
  if (const auto pair = FindOverlap(boxes)) {
    return StrFormat("the shards {} and {} overlap", Describe(boxes[pair->first]),
                     Describe(boxes[pair->second]));
  }
  int64_t covered = 0;
  for (const Box& box : boxes) covered += *CheckedVolume(box.size);
  if (covered == *volume) return std::nullopt;
  return StrFormat("the shards leave a hole: they hold {} of the {} elements of {}", covered,
                   *volume, Bracketed(size));
}

std::string Describe(const Box& box) {
  return StrFormat("{} at {}", Bracketed(box.size), Bracketed(box.offset));
}

}  // namespace recperf::internal
