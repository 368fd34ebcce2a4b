#include "lib/checkpoint/slabs.h"

#include <algorithm>

#include "lib/checkpoint/index.h"

namespace recperf::internal {

void ForEachSlab(const Box& chunk, const Box& wanted, int64_t element_bytes,
                 const std::function<void(const Box&, int64_t)>& visit) {
  const size_t dims = chunk.size.size();
  if (dims == 0) return visit(chunk, 0);
  std::vector<int64_t> strides(dims, element_bytes);
  for (size_t d = dims - 1; d > 0; --d) strides[d - 1] = strides[d] * chunk.size[d];

  // Slabs are whole after dimension `cut`, a range in it, and one index before it.
  size_t cut = dims - 1;
  for (bool all_wanted = true; cut > 0; --cut) {
    all_wanted &= wanted.size[cut] == chunk.size[cut];
    if (strides[cut - 1] > (all_wanted ? kSlabBytes : 2 * kBlockBytes)) break;
  }
  Box slab = chunk;
  std::copy_n(wanted.offset.begin(), cut + 1, slab.offset.begin());
  std::fill_n(slab.size.begin(), cut, 1);
  const auto end = [&](size_t d) { return wanted.offset[d] + wanted.size[d]; };

  while (true) {
    slab.size[cut] = std::min(kSlabBytes / strides[cut], end(cut) - slab.offset[cut]);
    int64_t byte_offset = 0;
    for (size_t d = 0; d <= cut; ++d)
      byte_offset += (slab.offset[d] - chunk.offset[d]) * strides[d];
    visit(slab, byte_offset);
    for (size_t d = cut; (slab.offset[d] += slab.size[d]) == end(d); --d) {
      if (d == 0) return;
      slab.offset[d] = wanted.offset[d];
    }
  }
}

}  // namespace recperf::internal
