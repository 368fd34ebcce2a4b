// Which of the announced batches need a row. They take the turns 1 to 64 in a circle, and a row has
// a bit for each.
//
// A row is known by its 64-bit hash. Taking one for another could only cost some hit rate.

#pragma once

#include <bit>
#include <cassert>
#include <cstdint>
#include <utility>

#include "lib/cache/huge_vector.h"
#include "lib/cache/options.h"

namespace recperf::internal {

class ComingUses {
 public:
  int batches() const { return batches_; }
  // Of the batch that comes after so many others.
  uint8_t Turn(int after) const { return 1 + (first_ + after) % kMostAnnouncedBatches; }

  void Prefetch(uint64_t hash) const { __builtin_prefetch(&entries_[hash & mask_], 1); }

  void AddBatch() {
    assert(batches_ < kMostAnnouncedBatches);
    ++batches_;
  }

  // To the last batch. True if no batch needed it so far.
  bool AddRow(uint64_t hash) {
    if (2 * size_ >= entries_.size()) Grow();
    Entry& entry = entries_[Position(hash)];
    const bool is_new = entry.turns == 0;
    entry = {hash, entry.turns | BitOf(batches_ - 1)};
    size_ += is_new ? 1 : 0;
    return is_new;
  }

  // From the first batch. Returns NextTurn.
  uint8_t RemoveRow(uint64_t hash) {
    const size_t at = Position(hash);
    const uint64_t others = entries_[at].turns & ~BitOf(0);
    if (others != 0) return FirstOf(entries_[at].turns = others);
    if (entries_[at].turns != 0) Erase(at);
    return 0;
  }

  // The first. REQUIRES: its rows have been removed.
  void RemoveBatch() {
    assert(batches_ > 0);
    first_ = (first_ + 1) % kMostAnnouncedBatches;
    --batches_;
  }

  // 0 if no batch needs the row.
  uint8_t NextTurn(uint64_t hash) const {
    const uint64_t turns = entries_[Position(hash)].turns;
    return turns == 0 ? 0 : FirstOf(turns);
  }

 private:
  static_assert(kMostAnnouncedBatches == 64);

  struct Entry {
    uint64_t hash = 0;
    uint64_t turns = 0;  // none if the entry is free
  };

  uint64_t BitOf(int after) const { return uint64_t{1} << (Turn(after) - 1); }
  uint8_t FirstOf(uint64_t turns) const { return Turn(std::countr_zero(std::rotr(turns, first_))); }

  size_t Position(uint64_t hash) const {
    size_t at = hash & mask_;
    while (entries_[at].turns != 0 && entries_[at].hash != hash) at = (at + 1) & mask_;
    return at;
  }

  // Entries that probed past the hole move back into it.
  void Erase(size_t hole) {
    --size_;
    for (size_t at = (hole + 1) & mask_; entries_[at].turns != 0; at = (at + 1) & mask_) {
      if (((at - entries_[at].hash) & mask_) >= ((at - hole) & mask_))
        entries_[std::exchange(hole, at)] = entries_[at];
    }
    entries_[hole] = {};
  }

  void Grow() {
    const HugeVector<Entry> old = std::exchange(entries_, HugeVector<Entry>(2 * entries_.size()));
    mask_ = entries_.size() - 1;
    for (const Entry& entry : old) {
      if (entry.turns != 0) entries_[Position(entry.hash)] = entry;
    }
  }

  size_t mask_ = 15;
  HugeVector<Entry> entries_ = HugeVector<Entry>(mask_ + 1);
  size_t size_ = 0;
  int first_ = 0;
  int batches_ = 0;
};

}  // namespace recperf::internal
