#include "lib/wrappers/internal/shard_layout.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <numeric>

#include "lib/core/text.h"
#include "lib/wrappers/boxes.h"

namespace recperf::internal {

ShardLayout::ShardLayout(std::vector<Box> boxes)
    : boxes_(std::move(boxes)), sorted_(boxes_.size()), place_(boxes_.size()) {
  for (size_t i = 0; i < boxes_.size(); ++i) {
    TORCH_CHECK(IsValidBox(boxes_[i], boxes_[0].size.size()), "shard ", i, " is ",
                Describe(boxes_[i]), ", but each shard needs ", boxes_[0].size.size(),
                " dimensions and one offset >= 0 for each");
  }
  if (const auto pair = FindOverlap(boxes_)) {
    TORCH_CHECK(false, "shards ", pair->first, " (", Describe(boxes_[pair->first]), ") and ",
                pair->second, " (", Describe(boxes_[pair->second]), ") overlap");
  }
  local_size_ = boxes_.empty() ? std::vector<int64_t>{0, 0} : UnionSize(boxes_);
  TORCH_CHECK(CheckedVolume(local_size_), "the shards span ", Bracketed(local_size_),
              ", which has more than 2^63 elements");
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::stable_sort(sorted_, {}, [&](size_t i) -> const Box& { return boxes_[i]; });
  for (size_t k = 0; k < sorted_.size(); ++k) place_[sorted_[k]] = k;
}

bool ShardLayout::SameBoxes(const ShardLayout& other) const {
  return this == &other || std::ranges::equal(sorted_, other.sorted_, [&](size_t i, size_t j) {
           return boxes_[i] == other.boxes_[j];
         });
}

std::string ShardLayout::ToString(const ShardLayout& other) const {
  constexpr size_t kShown = 4;
  const auto box_of_other = [&](size_t j) -> const Box& { return other.boxes_[j]; };
  std::vector<Box> shown = boxes_;
  std::ranges::stable_partition(shown, [&](const Box& box) {
    return !std::ranges::binary_search(other.sorted_, box, {}, box_of_other);
  });
  std::string out = "{";
  for (size_t i = 0; i < std::min(shown.size(), kShown); ++i) {
    out += (i == 0 ? "" : ", ") + Describe(shown[i]);
  }
  return out + (shown.size() > kShown ? StrFormat(", ({} more)}}", shown.size() - kShown) : "}");
}

}  // namespace recperf::internal
