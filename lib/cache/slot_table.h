// The rows of one cache tier: their slots, and the queues in which they wait to be evicted.

#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <utility>
#include <vector>

#include "lib/cache/huge_vector.h"
#include "lib/cache/options.h"
#include "lib/cache/slot_index.h"
#include "lib/store/row_store.h"

namespace recperf::internal {

class SlotTable {
 public:
  static constexpr int32_t kNone = SlotIndex::kNone;
  static constexpr int kMostUses = 15;

  // Half a cache line. `uses` and `due` pick its queue, so neither may change while it is queued.
  struct Slot {
    int64_t id;
    uint32_t table;
    uint8_t uses = 0;
    uint8_t due = 0;  // the turn of the next announced batch that needs it (coming_uses.h), or 0
    bool dirty = false;
    bool trained = false;   // it has been in a batch that was not read-only
    uint32_t batch = 0;     // the last that pinned it
    uint32_t position = 0;  // in its queue
    int32_t pins = 0;
    uint32_t hash = 0;

    RowKey key() const { return {table, id}; }
  };

  static int QueueOfTurn(uint8_t turn) { return kMostUses + turn; }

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

  // For the owner to fill in.
  int32_t NewSlot() {
    if (free_.empty()) {
      slots_.emplace_back();
      return num_slots() - 1;
    }
    const int32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void Remove(int32_t slot) {
    assert(!IsQueued(slot));
    index.Erase(slots_[slot].hash, slot);
    slots_[slot].dirty = false;
    free_.push_back(slot);
  }

  void Enqueue(int32_t slot) {
    Slot& row = slots_[slot];
    Queue& queue = queues_[QueueOf(row)];
    if (queue.end == queue.slots.size()) CloseGaps(queue);
    row.position = queue.end++;
    queue.slots[row.position] = slot;
  }

  void Dequeue(int32_t slot) {
    assert(IsQueued(slot));
    queues_[QueueOf(slots_[slot])].slots[slots_[slot].position] = kNone;
  }

  // Dequeues the oldest row of that queue: of a count of uses, or a QueueOfTurn. kNone if it is
  // empty.
  int32_t TakeOldest(int number) {
    Queue& queue = queues_[number];
    while (queue.begin < queue.end) {
      if (const int32_t slot = queue.slots[queue.begin++]; slot != kNone) return slot;
    }
    return kNone;
  }

  void HalveUses() {
    for (Slot& row : slots_) row.uses /= 2;
    for (int uses = 1; uses <= kMostUses; ++uses) {
      for (int32_t slot = TakeOldest(uses); slot != kNone; slot = TakeOldest(uses)) Enqueue(slot);
      queues_[uses] = {};
    }
  }

 private:
  // A row that leaves early leaves a gap. In a linked list, it would touch two more rows, and each
  // victim would be known only once the last had come from memory.
  struct Queue {
    std::vector<int32_t> slots;
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  static int QueueOf(const Slot& row) { return row.due == 0 ? row.uses : QueueOfTurn(row.due); }

  bool IsQueued(int32_t slot) const {
    const Queue& queue = queues_[QueueOf(slots_[slot])];
    const uint32_t position = slots_[slot].position;
    return position >= queue.begin && position < queue.end && queue.slots[position] == slot;
  }

  // With room for two more rows for each, so that a row is moved only every other time.
  [[gnu::noinline]] void CloseGaps(Queue& queue) {
    uint32_t count = 0;
    for (uint32_t i = queue.begin; i < queue.end; ++i) {
      queue.slots[count] = queue.slots[i];
      count += queue.slots[i] == kNone ? 0 : 1;
    }
    for (uint32_t i = 0; i < count; ++i) slots_[queue.slots[i]].position = i;
    queue.begin = 0;
    queue.end = count;
    const size_t room = std::min<size_t>(size_t{3} * count + 64, UINT32_MAX);
    if (queue.slots.size() > 2 * room || 4 * queue.slots.size() < 3 * room) {
      queue.slots.resize(room);
      queue.slots.shrink_to_fit();
    }
  }

  HugeVector<Slot> slots_;
  std::vector<int32_t> free_;
  std::array<Queue, kMostUses + 1 + kMostAnnouncedBatches> queues_;
};

}  // namespace recperf::internal
