#include "bench/harness/memory_ceilings.h"

#include <immintrin.h>

#include <algorithm>
#include <cstring>

namespace recperf::bench {
namespace {

// Memory moves whole lines, so touching one byte of each costs the traffic and nothing else.
constexpr int64_t kLine = 64;

// Nothing uses the value: additions that wait for loads fill the scheduler, and slow later loads.
void Load(const volatile std::byte* at) { [[maybe_unused]] const std::byte unused = *at; }

// Returns the bytes done, which are whole lines. REQUIRES: if kStream, `to` starts a line.
template <bool kStream>
[[gnu::target("avx")]] int64_t CopyLines(std::byte* to, const std::byte* from, int64_t bytes) {
  const int64_t whole = bytes / kLine * kLine;
#pragma GCC unroll 2
  for (int64_t at = 0; at < whole; at += sizeof(__m256i)) {
    const __m256i value = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at));
    if constexpr (kStream) {
      _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at), value);
    } else {
      // Volatile, or the compiler may turn the loop into memcpy.
      *reinterpret_cast<volatile __m256i_u*>(to + at) = value;
    }
  }
  return whole;
}

template <class Touch>
void ForEachLine(const std::byte* table, int64_t row_bytes, std::span<const int64_t> rows,
                 const Touch& touch) {
  const size_t ahead = std::max<int64_t>(8192 / row_bytes, 2);
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::byte* next = table + rows[std::min(i + ahead, rows.size() - 1)] * row_bytes;
    const int64_t row = rows[i] * row_bytes;
    // Line by line: a burst of prefetches, then one of loads, is slower than a real kernel on Zen.
    for (int64_t at = 0; at < row_bytes; at += kLine) {
      __builtin_prefetch(next + at, 0, 2);
      touch(row + at);
    }
  }
}

}  // namespace

uint64_t StreamingRead(std::span<const std::byte* const> arrays, int64_t bytes) {
  // One sequential stream does not fill the memory system; several at once do.
  constexpr size_t kStreams = 8;
  constexpr int64_t kAhead = 1024;
  uint64_t lines = 0;
  for (size_t first = 0; first < arrays.size(); first += kStreams) {
    const auto group = arrays.subspan(first, std::min(kStreams, arrays.size() - first));
    for (int64_t at = 0; at < bytes; at += kLine) {
      for (const std::byte* array : group) {
        __builtin_prefetch(array + at + kAhead, 0, 2);
        Load(array + at);
        ++lines;
      }
    }
  }
  return lines;
}

void BareCopy(std::byte* to, const std::byte* from, int64_t bytes, int pages) {
  constexpr int64_t kPage = 4096;
  constexpr int64_t kAhead = 4 * kLine;
  const int64_t step = pages * kPage;
  int64_t done = 0;
  const bool avx = __builtin_cpu_supports("avx");
  if (pages == kCachedLoop && avx) done = CopyLines<false>(to, from, bytes);
  if (step > 0 && bytes > step + kLine) {
    done = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine);
    std::memcpy(to, from, done);
    if (pages == 1 && avx) done += CopyLines<true>(to + done, from + done, bytes - done);
    for (; done + step <= bytes; done += step) {
      for (int64_t line = 0; line < kPage; line += kLine) {
        const int64_t ahead = line + kAhead < kPage ? kAhead : kAhead - kPage + step;
        for (int64_t at = done + line; at < done + step; at += kPage) {
          __builtin_prefetch(from + at + ahead);
          const auto* source = reinterpret_cast<const __m128i*>(from + at);
          auto* target = reinterpret_cast<__m128i*>(to + at);
#pragma GCC unroll 4
          for (int i = 0; i < 4; ++i) _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
        }
      }
    }
    _mm_sfence();
  }
  std::memcpy(to + done, from + done, bytes - done);
}

uint64_t ReadRows(const std::byte* table, int64_t row_bytes, std::span<const int64_t> rows) {
  ForEachLine(table, row_bytes, rows, [table](int64_t at) { Load(table + at); });
  return rows.size() * ((row_bytes + kLine - 1) / kLine);
}

void RewriteRows(std::byte* table, int64_t row_bytes, std::span<const int64_t> rows) {
  volatile std::byte* bytes = table;
  ForEachLine(table, row_bytes, rows, [bytes](int64_t at) { bytes[at] = std::byte{bytes[at]}; });
}

}  // namespace recperf::bench
