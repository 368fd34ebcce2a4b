#include "lib/cache/directory.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lib/cache/slot_table.h"
#include "lib/cache/use_history.h"
#include "lib/core/error.h"

namespace recperf::internal {
namespace {

using Row = SlotTable::Slot;

// Calls prefetch(i) some way ahead of each work(i).
template <class Prefetch, class Work>
void ForEachAhead(size_t count, const Prefetch& prefetch, const Work& work) {
  constexpr size_t kAhead = 12;
  for (size_t i = 0; i < count + kAhead; ++i) {
    if (i < count) prefetch(i);
    if (i >= kAhead) work(i - kAhead);
  }
}

void Add(Moves& moves, RowKey key, int32_t slot) {
  moves.keys.push_back(key);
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
    if (options.policy == CachePolicy::kFrequency) history_.emplace(options.rows);
  }

  Admission Admit(std::span<const IdRun> runs, Access access) {
    training_ = access == Access::kTraining;
    Admission admission;
    // Every hit is pinned, and every row of the host tier claimed, before any victim is chosen.
    misses_.clear();
    PinHits(runs, admission);
    for (const int32_t slot : admission.pinned) cache[slot].in_batch = false;
    ClaimMisses(admission);
    Evict(admission);

    const size_t first_miss = admission.pinned.size();
    PlaceMisses(admission);
    for (int64_t& slot : admission.slots) {
      if (slot <= kFirstMiss) slot = admission.pinned[first_miss + (kFirstMiss - slot)];
    }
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
          bytes_ -= BytesOf(cache.Remove(slot));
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

  struct Miss {
    Row row;
    int32_t tier_slot = SlotTable::kNone;
  };

  int64_t BytesOf(const Row& row) const { return slot_bytes_.empty() ? 0 : slot_bytes_[row.table]; }

  void PinHits(std::span<const IdRun> runs, Admission& admission) {
    size_t num_ids = 0;
    for (const IdRun& run : runs) num_ids += run.ids.size();
    if (cache.index.size() + num_ids > INT32_MAX)
      throw InputError("a row cache holds at most 2^31 - 1 rows");
    admission.slots.reserve(num_ids);
    admission.pinned.reserve(num_ids);
    for (const IdRun& run : runs) {
      const auto hash = [&](size_t i) { return HashOf({run.table, run.ids[i]}); };
      // First an id's entry is fetched, then the slot that it likely names.
      constexpr size_t kEntriesAhead = 12;
      ForEachAhead(
          run.ids.size(),
          [&](size_t i) {
            if (i + kEntriesAhead < run.ids.size()) cache.index.Prefetch(hash(i + kEntriesAhead));
            cache.Prefetch(cache.index.Find(hash(i), [](int32_t /*slot*/) { return true; }));
          },
          [&](size_t i) {
            admission.slots.push_back(
                run.ids[i] < 0 ? SlotTable::kNone : PinOrMiss({run.table, run.ids[i]}, admission));
          });
    }
  }

  int32_t PinOrMiss(RowKey key, Admission& admission) {
    const auto hash = static_cast<uint32_t>(HashOf(key));
    int32_t slot = cache.index.Find(hash, [&](int32_t found) {
      return (found >= 0 ? cache[found] : misses_[kFirstMiss - found].row).key() == key;
    });
    if (slot == SlotTable::kNone) {
      slot = kFirstMiss - static_cast<int32_t>(misses_.size());
      misses_.push_back({{.id = key.id, .table = static_cast<uint32_t>(key.table), .hash = hash}});
      cache.index.Insert(hash, slot);
    } else if (slot >= 0 && !std::exchange(cache[slot].in_batch, true)) {
      if (cache[slot].pins == 0) cache.Dequeue(slot);
      Pin(slot, admission);
    }
    return slot;
  }

  void Pin(int32_t slot, Admission& admission) {
    Row& row = cache[slot];
    ++row.pins;
    row.trained |= training_;
    if (history_ && row.uses < SlotTable::kMostUses) ++row.uses;
    admission.pinned.push_back(slot);
  }

  void Prefetch(const SlotTable& table, const Row& row) {
    table.index.Prefetch(row.hash);
    if (history_) history_->Prefetch(HashOf(row.key()));
  }

  void ClaimMisses(Admission& admission) {
    ForEachAhead(
        misses_.size(), [&](size_t i) { Prefetch(tier, misses_[i].row); },
        [&](size_t i) {
          auto& [row, tier_slot] = misses_[i];
          const RowKey key = row.key();
          bytes_ += BytesOf(row);
          tier_slot = tier.Find(key, row.hash);
          if (tier_slot != SlotTable::kNone) {
            tier.Dequeue(admission.tier_freed.emplace_back(tier_slot));
            row = tier.Remove(tier_slot);
          }
          if (history_) row.uses = history_->Take(HashOf(key));
        });
  }

  void PlaceMisses(Admission& admission) {
    admission.fills.keys.reserve(misses_.size());
    admission.fills.slots.reserve(misses_.size());
    ForEachAhead(
        misses_.size(), [&](size_t i) { cache.index.Prefetch(misses_[i].row.hash); },
        [&](size_t i) {
          const auto& [row, tier_slot] = misses_[i];
          const int32_t slot = cache.Place(row);
          cache.index.Replace(row.hash, kFirstMiss - static_cast<int32_t>(i), slot);
          Pin(slot, admission);
          if (tier_slot == SlotTable::kNone) {
            Add(admission.fills, row.key(), slot);
          } else {
            Add(admission.promotions, slot, tier_slot);
          }
        });
  }

  bool MustBeSaved(const Row& row) const {
    return row.dirty || (row.trained && options_.write_back == WriteBack::kEveryVictim);
  }

  void Evict(Admission& admission) {
    std::vector<int32_t>& victims = admission.freed;
    for (int64_t rows = cache.index.size(); rows > options_.rows || bytes_ > options_.bytes;
         --rows) {
      const int32_t slot = cache.NextVictim();
      if (slot == SlotTable::kNone) break;
      cache.Dequeue(victims.emplace_back(slot));
      bytes_ -= BytesOf(cache[slot]);
    }
    admission.write_backs.keys.reserve(victims.size());
    admission.write_backs.slots.reserve(victims.size());
    ForEachAhead(
        victims.size(), [&](size_t i) { Prefetch(cache, cache[victims[i]]); },
        [&](size_t i) {
          const Row row = cache.Remove(victims[i]);
          if (history_) history_->Remember(HashOf(row.key()), row.uses);
          // Those that the tier would drop again at once pass it by.
          if (i + options_.host_tier_rows >= victims.size()) {
            Add(admission.demotions, victims[i], Demote(row, admission));
          } else if (MustBeSaved(row)) {
            Add(admission.write_backs, row.key(), victims[i]);
          }
        });
  }

  int32_t Demote(Row row, Admission& admission) {
    if (tier.index.size() == options_.host_tier_rows) {
      const int32_t oldest = tier.NextVictim();
      tier.Dequeue(admission.tier_freed.emplace_back(oldest));
      const Row victim = tier.Remove(oldest);
      if (MustBeSaved(victim)) Add(admission.tier_write_backs, victim.key(), oldest);
    }
    row.uses = 0;
    const int32_t slot = tier.Place(row);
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
  int64_t used_since_halving_ = 0;
  bool training_ = true;
};

CacheDirectory::CacheDirectory(const CacheOptions& options, std::vector<int64_t> slot_bytes)
    : impl_(std::make_unique<Impl>(options, std::move(slot_bytes))) {}

CacheDirectory::~CacheDirectory() = default;

Admission CacheDirectory::Admit(std::span<const IdRun> runs, Access access) {
  return impl_->Admit(runs, access);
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
