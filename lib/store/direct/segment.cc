#include "lib/store/direct/segment.h"

#include <algorithm>
#include <string>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/store/direct/location.h"
#include "lib/store/own_files.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

// Each is an open file, and each commit may add a small one.
constexpr int64_t kMostSegments = 256;
// Segments grow with the log, so that it needs few files and is still reclaimed in small steps.
constexpr int64_t kSegmentsOfLiveRows = 32;
// However many logs share the files, each may have this many.
constexpr int64_t kSegmentsOfAnyLog = 12;

bool IsClosed(const SegmentRef& segment) {
  return segment && segment->state == Segment::State::kClosed;
}

bool IsUnused(const SegmentRef& segment) {
  return segment && segment->state == Segment::State::kEmptied && segment.use_count() == 1;
}

double LiveShare(const Segment& segment) {
  return static_cast<double>(segment.live) / static_cast<double>(segment.rows);
}

}  // namespace

Segment::Segment(const fs::path& folder, int64_t number, int flags)
    : file(SegmentPath(folder, number), flags), number(number) {}

fs::path SegmentPath(const fs::path& folder, int64_t number) {
  return folder / StrFormat("{:08}.rows", number);
}

std::vector<int64_t> SegmentNumbers(const fs::path& folder) {
  std::vector<int64_t> numbers;
  for (const fs::path& name : WithIoErrors([&] { return OwnFiles(folder); })) {
    if (name.extension() == ".rows" && !name.has_parent_path())
      numbers.push_back(std::stoll(name.stem()));
  }
  std::ranges::sort(numbers);
  return numbers;
}

int64_t SegmentSet::SegmentsOfLiveRows() const {
  return std::max(kSegmentsOfLiveRows / logs_, kSegmentsOfAnyLog / 3);
}

void SegmentSet::Add(const SegmentRef& segment) {
  segment->slot = std::find(slots_.begin() + 1, slots_.end(), nullptr) - slots_.begin();
  if (segment->slot == int64_t{1} << Location::kSlotBits) {
    throw IoError("the store's snapshots hold too many old files; release some");
  }
  if (segment->slot == std::ssize(slots_)) slots_.emplace_back();
  slots_[segment->slot] = segment;
}

std::vector<SegmentRef> SegmentSet::Closed() const {
  std::vector<SegmentRef> closed;
  std::ranges::copy_if(slots_, std::back_inserter(closed), IsClosed);
  return closed;
}

int64_t SegmentSet::DeadRows() const {
  int64_t dead = 0;
  for (const SegmentRef& segment : slots_) {
    if (IsClosed(segment)) dead += segment->rows - segment->live;
  }
  return dead;
}

SegmentRef SegmentSet::Victim(int64_t most_dead_rows) const {
  const Segment* deadest = nullptr;
  const Segment* smallest = nullptr;
  int64_t count = 0;
  for (const SegmentRef& segment : slots_) {
    if (!IsClosed(segment)) continue;
    if (++count == 1) deadest = smallest = segment.get();
    if (LiveShare(*segment) < LiveShare(*deadest)) deadest = segment.get();
    if (segment->live < smallest->live) smallest = segment.get();
  }
  if (count == 0) return nullptr;
  if (deadest->live == 0 || DeadRows() > most_dead_rows) return slots_[deadest->slot];
  return count > std::max(kMostSegments / logs_, kSegmentsOfAnyLog) ? slots_[smallest->slot]
                                                                    : nullptr;
}

bool SegmentSet::HasUnused() const { return std::ranges::any_of(slots_, IsUnused); }

std::vector<SegmentRef> SegmentSet::TakeUnused() {
  std::vector<SegmentRef> unused;
  for (SegmentRef& segment : slots_) {
    if (IsUnused(segment)) unused.push_back(std::exchange(segment, nullptr));
  }
  return unused;
}

}  // namespace recperf::internal
