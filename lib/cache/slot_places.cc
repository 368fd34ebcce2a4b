#include "lib/cache/slot_places.h"

#include <algorithm>
#include <cassert>
#include <numeric>
#include <utility>

namespace recperf::internal {

SlotPlaces::SlotPlaces(std::span<const int64_t> sizes)
    : one_size_(std::ranges::count(sizes, sizes.front()) == std::ssize(sizes)) {
  for (const int64_t bytes : sizes) unit_ = std::gcd(unit_, bytes);
}

void SlotPlaces::Append(std::span<const int32_t> slots, std::vector<Place>& places) const {
  places.resize(places.size() + slots.size());
  std::ranges::transform(slots, places.end() - std::ssize(slots),
                         [this](int32_t slot) { return (*this)[slot]; });
}

Shifts SlotPlaces::Change(std::span<const int32_t> freed, std::span<const NewRow> added) {
  assert(!one_size_);
  for (const int32_t slot : freed) {
    const Place place = std::exchange(places_[slot], {});
    free_[place.bytes].push_back(place.offset);
    used_ -= place.bytes;
  }
  const int64_t old_end = end_;
  for (const auto [slot, bytes] : added) {
    if (slot >= std::ssize(places_)) places_.resize(slot + 1);
    std::vector<int64_t>& free = free_[bytes];
    places_[slot] = {free.empty() ? std::exchange(end_, end_ + bytes) : free.back(), bytes};
    if (!free.empty()) free.pop_back();
    used_ += bytes;
  }
  return end_ > old_end && end_ > RoomFor(used_) ? Pack(added) : Shifts();
}

Shifts SlotPlaces::Pack(std::span<const NewRow> added) {
  std::vector<bool> empty(places_.size());
  for (const NewRow& row : added) empty[row.slot] = true;
  std::vector<std::pair<int64_t, size_t>> by_offset;
  for (size_t slot = 0; slot < places_.size(); ++slot) {
    if (places_[slot].bytes > 0) by_offset.emplace_back(places_[slot].offset, slot);
  }
  std::ranges::sort(by_offset);
  Shifts shifts;
  free_.clear();
  end_ = 0;
  for (const auto& [offset, slot] : by_offset) {
    Place& place = places_[slot];
    place.offset = std::exchange(end_, end_ + place.bytes);
    if (empty[slot] || place.offset == offset) continue;
    shifts.from.push_back({offset, place.bytes});
    shifts.to.push_back(place);
  }
  return shifts;
}

}  // namespace recperf::internal
