// Bare memory traffic, with no arithmetic: the ceilings of the rows that memory bounds.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace recperf::bench {

// The reads below can prefetch and load in this many ways. Which is fastest depends on the machine.
inline constexpr size_t kPrefetchWays = 6;

// Reads every cache line of `arrays`, which have `bytes` each, and returns how many.
uint64_t StreamingRead(std::span<const std::byte* const> arrays, int64_t bytes, size_t way = 0);

inline constexpr int kCachedLoop = -1;

// Copies with stores that bypass the cache, `pages` pages in step; with memcpy if that is 0; or
// with a loop of plain stores if it is kCachedLoop. Which is fastest depends on the size and the
// machine.
void BareCopy(std::byte* to, const std::byte* from, int64_t bytes, int pages);

// Reads every cache line of the given rows of a table, with prefetch, and returns how many.
uint64_t ReadRows(const std::byte* table, int64_t row_bytes, std::span<const int64_t> rows,
                  size_t way = 0);

// As ReadRows, and writes each line back unchanged.
void RewriteRows(std::byte* table, int64_t row_bytes, std::span<const int64_t> rows,
                 size_t way = 0);

}  // namespace recperf::bench
