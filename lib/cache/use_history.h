// How often evicted rows had been used, so that a row which keeps coming back can earn its place.
//
// An entry is 12 bits of the key's hash and a 4-bit count. A full bucket forgets its least used
// row, and one key in a thousand is taken for another; either only costs some hit rate.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "lib/cache/huge_vector.h"

namespace recperf::internal {

class UseHistory {
 public:
  explicit UseHistory(int64_t cache_rows) : buckets_(kBucketsPerRow * cache_rows) {}

  void Prefetch(uint64_t hash) { __builtin_prefetch(&Locate(hash).first, 1); }

  void Remember(uint64_t hash, uint8_t uses) {
    if (uses == 0) return;
    auto [bucket, tag] = Locate(hash);
    // Taking the last of the least used and inserting in front makes ties go by age.
    const auto least = std::ranges::min_element(bucket.rbegin(), bucket.rend(), {}, UsesIn);
    std::shift_right(bucket.begin(), least.base(), 1);
    bucket[0] = tag | uses;
  }

  // Forgets the row. 0 if it is not known.
  uint8_t Take(uint64_t hash) {
    auto [bucket, tag] = Locate(hash);
    for (uint16_t& entry : bucket) {
      if ((entry & ~kUses) == tag) return UsesIn(std::exchange(entry, 0));
    }
    return 0;
  }

  void HalveUses() {
    for (Bucket& bucket : buckets_) {
      for (uint16_t& entry : bucket) entry = (entry & ~kUses) | UsesIn(entry) / 2;
    }
  }

 private:
  using Bucket = std::array<uint16_t, 4>;
  static constexpr int64_t kBucketsPerRow = 2;
  static constexpr uint16_t kUses = 0xF;

  static uint8_t UsesIn(uint16_t entry) { return entry & kUses; }

  std::pair<Bucket&, uint16_t> Locate(uint64_t hash) {
    return {buckets_[((hash >> 32) * buckets_.size()) >> 32], static_cast<uint16_t>(hash & ~kUses)};
  }

  HugeVector<Bucket> buckets_;
};

}  // namespace recperf::internal
