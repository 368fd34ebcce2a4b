#include "lib/cache/directory.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "lib/cache/coming_uses.h"
#include "lib/cache/slot_table.h"
#include "lib/cache/use_history.h"
#include "lib/core/error.h"

namespace recperf::internal {
namespace {

using Row = SlotTable::Slot;

constexpr size_t kAhead = 12;

// Calls prefetch(i) some way ahead of each work(i).
template <class Prefetch, class Work>
void ForEachAhead(size_t count, const Prefetch& prefetch, const Work& work) {
  for (size_t i = 0; i < std::min(count, kAhead); ++i) prefetch(i);
  for (size_t i = 0; i < count; ++i) {
    if (i + kAhead < count) prefetch(i + kAhead);
    work(i);
  }
}

// Calls work(key, hash) for each id that is a row.
template <class Work>
void ForEachRow(std::span<const IdRun> runs, const ComingUses& coming, const Work& work) {
  for (const IdRun& run : runs) {
    ForEachAhead(
        run.ids.size(), [&](size_t i) { coming.Prefetch(HashOf({run.table, run.ids[i]})); },
        [&](size_t i) {
          if (const RowKey key{run.table, run.ids[i]}; key.id >= 0) work(key, HashOf(key));
        });
  }
}

void Add(Moves& moves, RowKey key, int32_t slot) {
  moves.keys.emplace_back(key.table, key.id);
  moves.slots.push_back(slot);
}

void Add(TierMoves& moves, int32_t slot, int32_t tier_slot) {
  moves.slots.push_back(slot);
  moves.tier_slots.push_back(tier_slot);
}

Moves TakeDirtyRows(SlotTable& table) {
  Moves dirty;
  for (int32_t slot = 0; slot < table.num_slots(); ++slot) {
    if (std::exchange(table[slot].dirty, false)) Add(dirty, table[slot].key(), slot);
  }
  return dirty;
}

}  // namespace

class CacheDirectory::Impl {
 public:
  Impl(const CacheOptions& options, std::vector<int64_t> slot_bytes)
      : options_(options), slot_bytes_(std::move(slot_bytes)) {
    if (options.policy != CachePolicy::kLru) history_.emplace(options.rows);
  }

  void Announce(std::span<const IdRun> runs) {
    coming_.AddBatch();
    std::vector<RowKey> newly_due;
    ForEachRow(runs, coming_, [&](RowKey key, uint64_t hash) {
      if (coming_.AddRow(hash)) newly_due.push_back(key);
    });
    const uint8_t turn = coming_.Turn(coming_.batches() - 1);
    ForEachAhead(
        newly_due.size(), [&](size_t i) { cache.index.Prefetch(HashOf(newly_due[i])); },
        [&](size_t i) { SetDue(newly_due[i], HashOf(newly_due[i]), turn); });
  }

  void Withdraw(std::span<const IdRun> runs) {
    ForEachRow(runs, coming_,
               [&](RowKey key, uint64_t hash) { SetDue(key, hash, coming_.RemoveRow(hash)); });
    coming_.RemoveBatch();
  }

  Admission Admit(std::span<const IdRun> runs, Access access, Notice notice) {
    training_ = access == Access::kTraining;
    ++batch_;
    Admission admission;
    // Every hit is pinned, and every row of the host tier claimed, before any victim is chosen.
    misses_.clear();
    PinHits(runs, admission);
    ClaimMisses(admission);
    Evict(admission);

    const size_t first_miss = admission.pinned.size();
    PlaceMisses(admission);
    if (!misses_.empty()) {
      for (int64_t& slot : admission.slots) {
        if (slot <= kFirstMiss) slot = admission.pinned[first_miss + (kFirstMiss - slot)];
      }
    }
    if (coming_.batches() > 0) FindNextUses(admission.pinned, notice);
    Age(std::ssize(admission.pinned));
    return admission;
  }

  Traffic Forget(std::span<const RowKey> keys) {
    Traffic traffic;
    ForEachAhead(
        keys.size(), [&](size_t i) { cache.index.Prefetch(HashOf(keys[i])); },
        [&](size_t i) {
          const auto hash = static_cast<uint32_t>(HashOf(keys[i]));
          if (const int32_t slot = tier.Find(keys[i], hash); slot != SlotTable::kNone) {
            tier.Dequeue(traffic.tier_freed.emplace_back(slot));
            tier.Remove(slot);
          }
          const int32_t slot = cache.Find(keys[i], hash);
          if (slot == SlotTable::kNone) return;
          if (cache[slot].pins > 0) {
            cache[slot].dirty = cache[slot].trained = false;
            return Add(traffic.refills, keys[i], slot);
          }
          cache.Dequeue(traffic.freed.emplace_back(slot));
          bytes_ -= BytesOf(cache[slot].table);
          cache.Remove(slot);
        });
    return traffic;
  }

  SlotTable cache;
  SlotTable tier;

 private:
  // Until it has a slot, miss number n is known as kFirstMiss - n.
  static constexpr int32_t kFirstMiss = -2;
  // Counts are halved whenever batches have held this many times the cache's rows. That is long
  // enough to tell apart the rows at the cache's margin, and lets old favourites go.
  static constexpr int64_t kFillsPerHalving = 32;
  static constexpr size_t kIdsAtOnce = 64;

  // What is known of a row before it has a slot.
  struct Miss {
    int64_t id;
    uint32_t table;
    uint32_t hash;
    int32_t tier_slot = SlotTable::kNone;
    uint8_t uses = 0;
    bool dirty = false;
    bool trained = false;

    RowKey key() const { return {table, id}; }
  };

  int64_t BytesOf(uint32_t table) const { return slot_bytes_.empty() ? 0 : slot_bytes_[table]; }

  // Does nothing if the row is not cached.
  void SetDue(RowKey key, uint32_t hash, uint8_t turn) {
    const int32_t slot = cache.Find(key, hash);
    if (slot == SlotTable::kNone) return;
    const bool queued = cache[slot].pins == 0;
    if (queued) cache.Dequeue(slot);
    cache[slot].due = turn;
    if (queued) cache.Enqueue(slot);
  }

  void FindNextUses(std::span<const int32_t> pinned, Notice notice) {
    const auto hash = [&](size_t i) { return HashOf(cache[pinned[i]].key()); };
    ForEachAhead(
        pinned.size(), [&](size_t i) { coming_.Prefetch(hash(i)); },
        [&](size_t i) {
          cache[pinned[i]].due =
              notice == Notice::kAnnounced ? coming_.RemoveRow(hash(i)) : coming_.NextTurn(hash(i));
        });
    if (notice == Notice::kAnnounced) coming_.RemoveBatch();
  }

  void PinHits(std::span<const IdRun> runs, Admission& admission) {
    size_t num_ids = 0;
    for (const IdRun& run : runs) num_ids += run.ids.size();
    if (cache.index.size() + num_ids > INT32_MAX)
      throw InputError("a row cache holds at most 2^31 - 1 rows");
    admission.slots.resize(num_ids);
    admission.pinned.reserve(num_ids);
    int64_t* slots = admission.slots.data();
    for (const IdRun& run : runs) {
      for (size_t first = 0; first < run.ids.size(); first += kIdsAtOnce) {
        const size_t count = std::min(kIdsAtOnce, run.ids.size() - first);
        PinSome({run.table, run.ids.subspan(first, count)}, slots + first, admission);
      }
      slots += run.ids.size();
    }
  }

  // First the ids' entries are fetched, and then the slots that those likely name.
  void PinSome(const IdRun run, int64_t* slots, Admission& admission) {
    std::array<uint32_t, kIdsAtOnce> hashes;
    for (size_t i = 0; i < run.ids.size(); ++i)
      cache.index.Prefetch(hashes[i] = HashOf({run.table, run.ids[i]}));
    for (size_t i = 0; i < run.ids.size(); ++i)
      cache.Prefetch(slots[i] = cache.index.Guess(hashes[i]));
    for (size_t i = 0; i < run.ids.size(); ++i) {
      const RowKey key{run.table, run.ids[i]};
      auto slot = static_cast<int32_t>(slots[i]);
      if (slot < 0 || cache[slot].key() != key)
        slots[i] = slot = key.id < 0 ? SlotTable::kNone : FindOrMiss(key, hashes[i]);
      if (slot < 0) continue;
      if (cache[slot].pins == 0) {
        cache.Dequeue(slot);
      } else if (cache[slot].batch == batch_) {
        continue;
      }
      Pin(slot, admission);
    }
  }

  int32_t FindOrMiss(RowKey key, uint32_t hash) {
    const int32_t slot = cache.index.Find(hash, [&](int32_t found) {
      return (found >= 0 ? cache[found].key() : misses_[kFirstMiss - found].key()) == key;
    });
    if (slot != SlotTable::kNone) return slot;
    const int32_t miss = kFirstMiss - static_cast<int32_t>(misses_.size());
    cache.index.Insert(hash, miss);
    misses_.emplace_back(key.id, static_cast<uint32_t>(key.table), hash);
    return miss;
  }

  void Pin(int32_t slot, Admission& admission) {
    Row& row = cache[slot];
    ++row.pins;
    row.batch = batch_;
    row.trained |= training_;
    if (history_ && std::cmp_less(row.uses, SlotTable::kMostUses)) ++row.uses;
    admission.pinned.push_back(slot);
  }

  template <class RowOrMiss>
  void Prefetch(const SlotTable& table, const RowOrMiss& row) {
    table.index.Prefetch(row.hash);
    if (history_) history_->Prefetch(HashOf(row.key()));
  }

  void ClaimMisses(Admission& admission) {
    for (const Miss& miss : misses_) bytes_ += BytesOf(miss.table);
    if (!history_ && tier.index.size() == 0) return;
    ForEachAhead(
        misses_.size(),
        [&](size_t i) {
          if (i + kAhead < misses_.size()) Prefetch(tier, misses_[i + kAhead]);
          tier.Prefetch(tier.index.Guess(misses_[i].hash));
        },
        [&](size_t i) {
          Miss& miss = misses_[i];
          if (history_) miss.uses = history_->Take(HashOf(miss.key()));
          miss.tier_slot = tier.Find(miss.key(), miss.hash);
          if (miss.tier_slot == SlotTable::kNone) return;
          miss.dirty = tier[miss.tier_slot].dirty;
          miss.trained = tier[miss.tier_slot].trained;
          tier.Dequeue(admission.tier_freed.emplace_back(miss.tier_slot));
          tier.Remove(miss.tier_slot);
        });
  }

  void PlaceMisses(Admission& admission) {
    admission.fills.keys.reserve(misses_.size());
    admission.fills.slots.reserve(misses_.size());
    ForEachAhead(
        misses_.size(), [&](size_t i) { cache.index.Prefetch(misses_[i].hash); },
        [&](size_t i) {
          const Miss& miss = misses_[i];
          const int32_t slot = cache.NewSlot();
          cache[slot] = {.id = miss.id,
                         .table = miss.table,
                         .uses = miss.uses,
                         .dirty = miss.dirty,
                         .trained = miss.trained,
                         .hash = miss.hash};
          cache.index.Replace(miss.hash, kFirstMiss - static_cast<int32_t>(i), slot);
          Pin(slot, admission);
          if (miss.tier_slot == SlotTable::kNone) {
            Add(admission.fills, miss.key(), slot);
          } else {
            Add(admission.promotions, slot, miss.tier_slot);
          }
        });
  }

  bool MustBeSaved(const Row& row) const {
    return row.dirty || (row.trained && options_.write_back == WriteBack::kEveryVictim);
  }

  void ChooseVictims(std::vector<int32_t>& victims) {
    victims.reserve(misses_.size());
    const auto take_from = [&](int queue) {
      while (cache.index.size() - std::ssize(victims) > options_.rows || bytes_ > options_.bytes) {
        const int32_t slot = cache.TakeOldest(queue);
        if (slot == SlotTable::kNone) return;
        bytes_ -= BytesOf(cache[victims.emplace_back(slot)].table);
      }
    };
    for (int uses = 0; uses <= SlotTable::kMostUses; ++uses) take_from(uses);
    for (int after = coming_.batches(); after-- > 0;)
      take_from(SlotTable::QueueOfTurn(coming_.Turn(after)));
  }

  void Evict(Admission& admission) {
    std::vector<int32_t>& victims = admission.freed;
    ChooseVictims(victims);
    admission.write_backs.keys.reserve(victims.size());
    admission.write_backs.slots.reserve(victims.size());
    ForEachAhead(
        victims.size(),
        [&](size_t i) {
          Prefetch(cache, cache[victims[i]]);
          tier.index.Prefetch(cache[victims[i]].hash);
        },
        [&](size_t i) {
          const Row& row = cache[victims[i]];
          if (history_) history_->Remember(HashOf(row.key()), row.uses);
          // Those that the tier would drop again at once pass it by.
          if (i + options_.host_tier_rows >= victims.size()) {
            Add(admission.demotions, victims[i], Demote(row, admission));
          } else if (MustBeSaved(row)) {
            Add(admission.write_backs, row.key(), victims[i]);
          }
          cache.Remove(victims[i]);
        });
  }

  int32_t Demote(const Row& row, Admission& admission) {
    if (tier.index.size() == options_.host_tier_rows) {
      const int32_t oldest = admission.tier_freed.emplace_back(tier.TakeOldest(0));
      if (MustBeSaved(tier[oldest])) Add(admission.tier_write_backs, tier[oldest].key(), oldest);
      tier.Remove(oldest);
    }
    const int32_t slot = tier.NewSlot();
    tier[slot] = row;
    tier[slot].uses = tier[slot].due = 0;
    tier.index.Insert(row.hash, slot);
    tier.Enqueue(slot);
    return slot;
  }

  void Age(int64_t rows_used) {
    used_since_halving_ += rows_used;
    if (!history_ || used_since_halving_ < kFillsPerHalving * options_.rows) return;
    used_since_halving_ = 0;
    cache.HalveUses();
    history_->HalveUses();
  }

  const CacheOptions options_;
  const std::vector<int64_t> slot_bytes_;
  int64_t bytes_ = 0;                  // of the rows in `cache`
  std::optional<UseHistory> history_;  // without it all counts stay 0, which gives LRU
  std::vector<Miss> misses_;           // of the batch that is being admitted
  ComingUses coming_;
  uint32_t batch_ = 0;
  int64_t used_since_halving_ = 0;
  bool training_ = true;
};

CacheDirectory::CacheDirectory(const CacheOptions& options, std::vector<int64_t> slot_bytes)
    : impl_(std::make_unique<Impl>(options, std::move(slot_bytes))) {}

CacheDirectory::~CacheDirectory() = default;

void CacheDirectory::Announce(std::span<const IdRun> runs) { impl_->Announce(runs); }

void CacheDirectory::Withdraw(std::span<const IdRun> runs) { impl_->Withdraw(runs); }

Admission CacheDirectory::Admit(std::span<const IdRun> runs, Access access, Notice notice) {
  return impl_->Admit(runs, access, notice);
}

void CacheDirectory::MarkDirty(std::span<const int32_t> pinned) {
  for (const int32_t slot : pinned) impl_->cache[slot].dirty = true;
}

void CacheDirectory::Release(std::span<const int32_t> pinned) {
  // A batch lists its hits first. Going backwards leaves them newer than the rows it saw only once.
  SlotTable& cache = impl_->cache;
  const auto slot = [pinned](size_t i) { return pinned[pinned.size() - 1 - i]; };
  ForEachAhead(
      pinned.size(), [&](size_t i) { cache.Prefetch(slot(i)); },
      [&](size_t i) {
        if (--cache[slot(i)].pins == 0) cache.Enqueue(slot(i));
      });
}

Traffic CacheDirectory::Forget(std::span<const RowKey> keys) { return impl_->Forget(keys); }

Traffic CacheDirectory::TakeDirty() {
  return {TakeDirtyRows(impl_->cache), TakeDirtyRows(impl_->tier)};
}

int64_t CacheDirectory::num_slots() const { return impl_->cache.num_slots(); }

}  // namespace recperf::internal
