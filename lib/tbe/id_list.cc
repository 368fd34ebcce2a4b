#include "lib/tbe/id_list.h"

#include <cstddef>

namespace recperf::internal {
namespace {

constexpr int64_t kIdBytes = sizeof(int64_t);

}  // namespace

IdList::IdList() : file_(File::Temporary()) {}

void IdList::Append(std::span<const int64_t> ids) {
  file_.WriteAt(std::as_bytes(ids), size_ * kIdBytes);
  size_ += std::ssize(ids);
}

void IdList::Resolve(std::span<int64_t> positions) const {
  for (size_t count = 0; !positions.empty(); positions = positions.subspan(count)) {
    count = 1;
    while (count < positions.size() && positions[count] == positions[count - 1] + 1) ++count;
    file_.ReadExactly(std::as_writable_bytes(positions.first(count)), positions[0] * kIdBytes);
  }
}

}  // namespace recperf::internal
