#pragma once

#include <cstdint>

namespace recperf {

enum class WriteBack {
  kDirtyRows,
  kEveryVictim,  // as FBGEMM, which has no dirty bit
};

// Which row is evicted first.
enum class CachePolicy {
  kLru,
  // The one that was in the fewest recent batches. It remembers evicted rows too, in 16 bytes for
  // each row of the cache.
  kFrequency,
  // The one that the announced batches need last. Of those that they do not need, as kFrequency.
  kLookahead,
};

inline constexpr int kMostAnnouncedBatches = 64;

struct CacheOptions {
  int64_t rows = 0;
  WriteBack write_back = WriteBack::kDirtyRows;
  CachePolicy policy = CachePolicy::kLru;
  int64_t host_tier_rows = 0;
  int64_t bytes = INT64_MAX;  // of the cached rows
};

}  // namespace recperf
