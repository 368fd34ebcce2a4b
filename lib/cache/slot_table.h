// The rows of one cache tier: their slots, and the queues in which they wait to be evicted.

#pragma once

#include <array>
#include <cassert>
#include <cstdint>
#include <utility>
#include <vector>

#include "lib/cache/huge_vector.h"
#include "lib/cache/slot_index.h"
#include "lib/store/row_store.h"

namespace recperf::internal {

class SlotTable {
 public:
  static constexpr int32_t kNone = SlotIndex::kNone;
  static constexpr uint8_t kMostUses = 15;

  // Half a cache line.
  struct Slot {
    int64_t id;
    uint32_t table;
    uint8_t uses = 0;  // picks its queue, so it must not change while the row is queued
    bool dirty = false;
    bool trained = false;   // it has been in a batch that was not read-only
    bool in_batch = false;  // of the one that is being admitted
    int32_t older = kNone;
    int32_t newer = kNone;
    int32_t pins = 0;
    uint32_t hash = 0;

    RowKey key() const { return {table, id}; }
  };

  // The owner makes its entries.
  SlotIndex index;

  Slot& operator[](int32_t slot) {
    assert(slot >= 0 && slot < num_slots());
    return slots_[slot];
  }
  void Prefetch(int64_t slot) const {
    if (slot >= 0) __builtin_prefetch(&slots_[slot], 1);
  }
  // One more than the highest slot ever given out.
  int32_t num_slots() const { return static_cast<int32_t>(slots_.size()); }

  // The row's slot, or kNone. REQUIRES: the index names only slots.
  int32_t Find(RowKey key, uint32_t hash) const {
    return index.Find(hash, [&](int32_t slot) { return slots_[slot].key() == key; });
  }

  // The row is not yet queued.
  int32_t Place(const Slot& row) {
    if (free_.empty()) {
      slots_.push_back(row);
      return num_slots() - 1;
    }
    const int32_t slot = free_.back();
    free_.pop_back();
    slots_[slot] = row;
    return slot;
  }

  Slot Remove(int32_t slot) {
    assert(!IsQueued(slot));
    const Slot row = slots_[slot];
    index.Erase(row.hash, slot);
    slots_[slot].dirty = false;
    free_.push_back(slot);
    return row;
  }

  void Enqueue(int32_t slot) {
    assert(slots_[slot].uses <= kMostUses);
    Slot& row = slots_[slot];
    Queue& queue = queues_[row.uses];
    row.older = queue.newest;
    row.newer = kNone;
    (queue.newest == kNone ? queue.oldest : slots_[queue.newest].newer) = slot;
    queue.newest = slot;
  }

  void Dequeue(int32_t slot) {
    assert(IsQueued(slot));
    const Slot& row = slots_[slot];
    Queue& queue = queues_[row.uses];
    (row.older == kNone ? queue.oldest : slots_[row.older].newer) = row.newer;
    (row.newer == kNone ? queue.newest : slots_[row.newer].older) = row.older;
  }

  // The oldest of the least used rows, or kNone if none is queued.
  int32_t NextVictim() const {
    for (const Queue& queue : queues_) {
      if (queue.oldest != kNone) return queue.oldest;
    }
    return kNone;
  }

  void HalveUses() {
    for (Slot& row : slots_) row.uses /= 2;
    for (const Queue& queue : std::exchange(queues_, {})) {
      for (int32_t slot = queue.oldest, next = kNone; slot != kNone; slot = next) {
        next = slots_[slot].newer;
        Enqueue(slot);
      }
    }
  }

 private:
  struct Queue {
    int32_t oldest = kNone;
    int32_t newest = kNone;
  };

  bool IsQueued(int32_t slot) const {
    const Slot& row = slots_[slot];
    return (row.older == kNone ? queues_[row.uses].oldest : slots_[row.older].newer) == slot;
  }

  HugeVector<Slot> slots_;
  std::vector<int32_t> free_;
  std::array<Queue, kMostUses + 1> queues_;
};

}  // namespace recperf::internal
