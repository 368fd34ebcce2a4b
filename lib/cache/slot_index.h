// From a key's hash to its slot, by linear probing. A batch's lookups are bound by memory latency,
// and the usual hash maps have no way to prefetch. The keys themselves are in the slots.

#pragma once

#include <cassert>
#include <cstdint>
#include <utility>

#include "kernels/row_rules.h"
#include "lib/cache/huge_vector.h"
#include "lib/store/row_store.h"

namespace recperf::internal {

inline uint64_t HashOf(RowKey key) {
  return kernels::Mix64(key.id + key.table * uint64_t{0x9E3779B97F4A7C15});
}

class SlotIndex {
 public:
  static constexpr int32_t kNone = -1;

  int64_t size() const { return size_; }

  void Prefetch(uint32_t hash) const { __builtin_prefetch(&entries_[hash & mask_]); }

  // The first slot with this hash that `matches`, or kNone.
  template <class Matches>
  int32_t Find(uint32_t hash, const Matches& matches) const {
    return entries_[Position(hash, matches)].slot;
  }

  void Insert(uint32_t hash, int32_t slot) {
    assert(slot != kNone);
    if (++size_ * 2 > std::ssize(entries_)) Grow();
    Put({hash, slot});
  }

  void Replace(uint32_t hash, int32_t slot, int32_t by) {
    Entry& entry = entries_[PositionOf(hash, slot)];
    assert(entry.slot == slot);
    entry.slot = by;
  }

  void Erase(uint32_t hash, int32_t slot) {
    --size_;
    size_t hole = PositionOf(hash, slot);
    assert(entries_[hole].slot == slot);
    // Entries that probed past the hole move back into it.
    for (size_t at = (hole + 1) & mask_; entries_[at].slot != kNone; at = (at + 1) & mask_) {
      if (((at - entries_[at].hash) & mask_) >= ((at - hole) & mask_))
        entries_[std::exchange(hole, at)] = entries_[at];
    }
    entries_[hole].slot = kNone;
  }

 private:
  struct Entry {
    uint32_t hash = 0;
    int32_t slot = kNone;
  };

  template <class Matches>
  size_t Position(uint32_t hash, const Matches& matches) const {
    for (size_t at = hash & mask_;; at = (at + 1) & mask_) {
      const Entry entry = entries_[at];
      if (entry.slot == kNone || (entry.hash == hash && matches(entry.slot))) return at;
    }
  }

  size_t PositionOf(uint32_t hash, int32_t slot) const {
    return Position(hash, [slot](int32_t found) { return found == slot; });
  }

  void Put(Entry entry) { entries_[PositionOf(entry.hash, kNone)] = entry; }

  void Grow() {
    const HugeVector<Entry> old = std::exchange(entries_, HugeVector<Entry>(2 * entries_.size()));
    mask_ = entries_.size() - 1;
    for (const Entry entry : old) {
      if (entry.slot != kNone) Put(entry);
    }
  }

  size_t mask_ = 15;
  HugeVector<Entry> entries_ = HugeVector<Entry>(mask_ + 1);
  int64_t size_ = 0;
};

}  // namespace recperf::internal
