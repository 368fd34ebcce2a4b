// For loops that copy rows which lie at random places in memory.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace recperf::internal {

// How far ahead of its copy to prefetch a row.
inline constexpr size_t kRowsAhead = 6;

// In a longer row, the processor's own prefetch takes over.
inline void PrefetchRow(const std::byte* row, int64_t bytes) {
  constexpr int64_t kLineBytes = 64;
  const int64_t end = std::min<int64_t>(bytes, 1024);
  for (int64_t at = 0; at < end; at += kLineBytes) __builtin_prefetch(row + at);
  __builtin_prefetch(row + end - 1);
}

}  // namespace recperf::internal
