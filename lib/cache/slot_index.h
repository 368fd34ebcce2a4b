// From a key's hash to its slot. A batch's lookups are bound by memory latency, and the usual hash
// maps have no way to prefetch. The keys themselves are in the slots.
//
// A bucket is one cache line, whose entries are compared at once. So nearly every call takes the
// same branches, where linear probing would mispredict one in three.

#pragma once

#include <emmintrin.h>

#include <array>
#include <bit>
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

  void Prefetch(uint32_t hash) const { __builtin_prefetch(&buckets_[hash & mask_]); }

  // Nearly always the first slot with this hash, or kNone if there is none. Takes no branch.
  int32_t Guess(uint32_t hash) const {
    const Bucket& bucket = buckets_[hash & mask_];
    return bucket.slots[std::countr_zero(bucket.Having(TagOf(hash)) | 1U << kEntries)];
  }

  // The first slot with this hash that `matches`, or kNone.
  template <class Matches>
  int32_t Find(uint32_t hash, const Matches& matches) const {
    const auto [at, entry] = Locate(hash, matches);
    return buckets_[at].slots[entry];
  }

  void Insert(uint32_t hash, int32_t slot) {
    assert(slot != kNone);
    if (++size_ > kMeanEntries * std::ssize(buckets_)) Grow();
    Put(hash, slot);
  }

  void Replace(uint32_t hash, int32_t slot, int32_t by) {
    const auto [at, entry] = Locate(hash, [slot](int32_t found) { return found == slot; });
    assert(entry < kEntries);
    buckets_[at].slots[entry] = by;
  }

  void Erase(uint32_t hash, int32_t slot) {
    const auto [at, entry] = Locate(hash, [slot](int32_t found) { return found == slot; });
    assert(entry < kEntries);
    buckets_[at].tags[entry] = 0;
    for (size_t passed = hash & mask_; passed != at; passed = (passed + 1) & mask_)
      --buckets_[passed].passers;
    --size_;
  }

 private:
  static constexpr int kEntries = 7;
  static constexpr int64_t kMeanEntries = 4;

  struct alignas(64) Bucket {
    // A bit for each entry with this tag.
    uint32_t Having(uint32_t tag) const {
      const auto* halves = reinterpret_cast<const __m128i*>(this);
      const __m128i wanted = _mm_set1_epi32(static_cast<int>(tag));
      const __m128i same = _mm_packs_epi32(_mm_cmpeq_epi32(_mm_load_si128(halves), wanted),
                                           _mm_cmpeq_epi32(_mm_load_si128(halves + 1), wanted));
      return _mm_movemask_epi8(_mm_packs_epi16(same, same)) & ((1U << kEntries) - 1);
    }

    std::array<uint32_t, kEntries> tags{};  // 0 for a free entry
    uint32_t passers = 0;                   // entries that found it full, and lie further on
    std::array<int32_t, kEntries + 1> slots{0, 0, 0, 0, 0, 0, 0, kNone};
  };

  // No index has so many buckets that it would miss the bit.
  static uint32_t TagOf(uint32_t hash) { return hash | 1U << 31; }

  // A bucket and an entry, which is kEntries if there is none.
  template <class Matches>
  std::pair<size_t, int> Locate(uint32_t hash, const Matches& matches) const {
    const size_t home = hash & mask_;
    for (size_t at = home;;) {
      const Bucket& bucket = buckets_[at];
      for (uint32_t same = bucket.Having(TagOf(hash)); same != 0; same &= same - 1) {
        if (matches(bucket.slots[std::countr_zero(same)])) return {at, std::countr_zero(same)};
      }
      at = (at + 1) & mask_;
      if (bucket.passers == 0 || at == home) return {home, kEntries};
    }
  }

  void Put(uint32_t hash, int32_t slot) {
    for (size_t at = hash & mask_;; at = (at + 1) & mask_) {
      Bucket& bucket = buckets_[at];
      if (const uint32_t free = bucket.Having(0); free != 0) {
        bucket.tags[std::countr_zero(free)] = TagOf(hash);
        bucket.slots[std::countr_zero(free)] = slot;
        return;
      }
      ++bucket.passers;
    }
  }

  void Grow() {
    const HugeVector<Bucket> old = std::exchange(buckets_, HugeVector<Bucket>(2 * buckets_.size()));
    mask_ = buckets_.size() - 1;
    for (const Bucket& bucket : old) {
      for (int entry = 0; entry < kEntries; ++entry) {
        if (bucket.tags[entry] != 0) Put(bucket.tags[entry], bucket.slots[entry]);
      }
    }
  }

  size_t mask_ = 1;
  HugeVector<Bucket> buckets_ = HugeVector<Bucket>(mask_ + 1);
  int64_t size_ = 0;
};

}  // namespace recperf::internal
