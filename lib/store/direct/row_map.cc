#include "lib/store/direct/row_map.h"

#include <algorithm>

namespace recperf::internal {
namespace {

// In a snapshot, for a row that was first written after it.
constexpr Location kNotYetWritten(/*slot=*/0, /*block=*/0, /*row=*/1);

}  // namespace

RowMap::Snapshot::Snapshot(RowMap& map) : map_(map) {
  const std::scoped_lock lock(map_.mutex_);
  map_.snapshots_.push_back(this);
}

RowMap::Snapshot::~Snapshot() {
  const std::scoped_lock lock(map_.mutex_);
  std::erase(map_.snapshots_, this);
}

void RowMap::AddTables(std::span<const RowKey> keys) {
  const std::scoped_lock lock(mutex_);
  index_.AddTables(keys);
}

void RowMap::Publish(std::span<const RowKey> keys, Location first, Change change) {
  const std::scoped_lock lock(mutex_);
  failure_.Guard([&] { Record(keys, first, change); });
}

void RowMap::Record(std::span<const RowKey> keys, Location first, Change change) {
  Segment& segment = *segments_[first.slot()];
  std::vector<RowKey> live;
  std::vector<Location> locations;
  live.reserve(keys.size());
  locations.reserve(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (segment.IsDead(segment.rows++)) continue;
    live.push_back(keys[i]);
    locations.push_back(first + i);
  }
  segment.blocks = first.block() + 1;
  segment.live += std::ssize(live);
  segment.dead.resize(std::max<size_t>(segment.dead.size(), (segment.rows + 63) / 64));
  index_.AddTables(live);
  index_.Exchange(live, locations);
  MarkDead(locations);
  if (change == Change::kNewValues) KeepForSnapshots(live, locations);
}

bool RowMap::Erase(std::span<const RowKey> keys) {
  std::vector<Location> before(keys.size());
  const std::scoped_lock lock(mutex_);
  failure_.Guard([&] {
    index_.Erase(keys, before);
    MarkDead(before);
    KeepForSnapshots(keys, before);
  });
  return std::ranges::any_of(before, &Location::exists);
}

void RowMap::MarkDead(std::span<const Location> locations) {
  for (const Location location : locations) {
    if (!location.exists()) continue;
    Segment& segment = *segments_[location.slot()];
    const int64_t row = location.block() * rows_per_block_ + location.row();
    segment.dead[row / 64] |= uint64_t{1} << (row % 64);
    --segment.live;
  }
}

void RowMap::KeepForSnapshots(std::span<const RowKey> keys, std::span<const Location> before) {
  for (Snapshot* snapshot : snapshots_) {
    std::vector<Location> kept(before.begin(), before.end());
    std::ranges::replace(kept, Location(), kNotYetWritten);
    snapshot->overwritten_.AddTables(keys);
    snapshot->overwritten_.PutNew(keys, kept);
    Pin(kept, snapshot->pins_);
  }
}

void RowMap::Find(std::span<const RowKey> keys, const Snapshot* snapshot, std::span<Location> found,
                  Pins& pins) const {
  std::vector<Location> earlier(snapshot != nullptr ? keys.size() : 0);
  const std::scoped_lock lock(mutex_);
  failure_.Check();
  index_.Find(keys, found);
  if (snapshot != nullptr) snapshot->overwritten_.Find(keys, earlier);
  for (size_t i = 0; i < earlier.size(); ++i) {
    if (earlier[i] != Location()) found[i] = earlier[i];
  }
  Pin(found, pins);
}

void RowMap::Pin(std::span<const Location> locations, Pins& pins) const {
  for (const Location location : locations) {
    const int64_t slot = location.slot();
    if (slot >= std::ssize(pins)) pins.resize(slot + 1);
    if (!pins[slot]) pins[slot] = segments_[slot];
  }
}

int64_t RowMap::rows() const {
  const std::scoped_lock lock(mutex_);
  return index_.size();
}

int64_t RowMap::index_bytes() const {
  const std::scoped_lock lock(mutex_);
  int64_t bytes = index_.peak_bytes();
  for (const Snapshot* snapshot : snapshots_) bytes += snapshot->overwritten_.peak_bytes();
  return bytes;
}

}  // namespace recperf::internal
