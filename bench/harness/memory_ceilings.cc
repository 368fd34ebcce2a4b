#include "bench/harness/memory_ceilings.h"

#include <immintrin.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace recperf::bench {
namespace {

// Memory moves whole lines, so touching one byte of each costs the traffic and nothing else.
constexpr int64_t kLine = 64;

// Nothing uses the value: additions that wait for loads fill the scheduler, and slow later loads.
void Load(const volatile std::byte* at) { [[maybe_unused]] const std::byte unused = *at; }

// The ways from this one on load into a vector register, which is a quarter faster on Zen 5.
constexpr size_t kFirstVectorWay = 4;

void LoadIntoVector(const std::byte* at) {
  __m128i unused;
  asm volatile("pinsrb $0, %1, %0" : "=x"(unused) : "m"(*at));
}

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

// The localities of __builtin_prefetch.
constexpr int kIntoL1 = 3;
constexpr int kIntoL2 = 2;

template <int64_t kBytes>
using Bytes = std::integral_constant<int64_t, kBytes>;

// With kBurst a row's prefetches all come before its loads, and otherwise they alternate.
template <int kLocality, bool kBurst, class Touch>
void ForEachLine(const std::byte* table, int64_t row_bytes, std::span<const int64_t> rows,
                 int64_t bytes_ahead, const Touch& touch) {
  const size_t ahead = std::max<int64_t>(bytes_ahead / row_bytes, 2);
  const auto loop = [=](auto size) {
    const int64_t bytes = size;
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::byte* next = table + rows[std::min(i + ahead, rows.size() - 1)] * row_bytes;
      const int64_t row = rows[i] * row_bytes;
      if constexpr (kBurst) {
#pragma GCC unroll 16
        for (int64_t at = 0; at < bytes; at += kLine) __builtin_prefetch(next + at, 0, kLocality);
      }
#pragma GCC unroll 16
      for (int64_t at = 0; at < bytes; at += kLine) {
        if constexpr (!kBurst) __builtin_prefetch(next + at, 0, kLocality);
        touch(row + at);
      }
    }
  };
  // Kernels unroll a row, and loop overhead would let them pass their ceiling.
  const int64_t lines = (row_bytes + kLine - 1) / kLine;
  if (lines == 1) return loop(Bytes<kLine>());
  if (lines == 2) return loop(Bytes<2 * kLine>());
  if (lines == 4) return loop(Bytes<4 * kLine>());
  if (lines == 8) return loop(Bytes<8 * kLine>());
  if (lines == 16) return loop(Bytes<16 * kLine>());
  loop(row_bytes);
}

template <class Touch>
void TouchRows(const std::byte* table, int64_t row_bytes, std::span<const int64_t> rows, size_t way,
               const Touch& touch) {
  if (way == 0) return ForEachLine<kIntoL2, false>(table, row_bytes, rows, 8192, touch);
  if (way == 1) return ForEachLine<kIntoL2, true>(table, row_bytes, rows, 8192, touch);
  ForEachLine<kIntoL1, true>(table, row_bytes, rows, way % 2 == 0 ? 8192 : 16384, touch);
}

template <int kLocality, auto kLoad = Load>
uint64_t ReadStreams(std::span<const std::byte* const> arrays, int64_t bytes, size_t streams,
                     int64_t bytes_ahead) {
  uint64_t lines = 0;
  for (size_t first = 0; first < arrays.size(); first += streams) {
    const auto group = arrays.subspan(first, std::min(streams, arrays.size() - first));
    for (int64_t at = 0; at < bytes; at += kLine) {
      for (const std::byte* array : group) {
        __builtin_prefetch(array + at + bytes_ahead, 0, kLocality);
        kLoad(array + at);
        ++lines;
      }
    }
  }
  return lines;
}

}  // namespace

uint64_t StreamingRead(std::span<const std::byte* const> arrays, int64_t bytes, size_t way) {
  // On most machines, one sequential stream does not fill the memory system.
  if (way == 0) return ReadStreams<kIntoL2>(arrays, bytes, 8, 1024);
  if (way == 1) return ReadStreams<kIntoL1>(arrays, bytes, 8, 512);
  const size_t streams = way % 2 == 0 ? 4 : 1;
  if (way < kFirstVectorWay) return ReadStreams<kIntoL1>(arrays, bytes, streams, 2048);
  return ReadStreams<kIntoL1, LoadIntoVector>(arrays, bytes, streams, 2048);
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

uint64_t ReadRows(const std::byte* table, int64_t row_bytes, std::span<const int64_t> rows,
                  size_t way) {
  if (way < kFirstVectorWay) {
    TouchRows(table, row_bytes, rows, way, [table](int64_t at) { Load(table + at); });
  } else {
    TouchRows(table, row_bytes, rows, way, [table](int64_t at) { LoadIntoVector(table + at); });
  }
  return rows.size() * ((row_bytes + kLine - 1) / kLine);
}

void RewriteRows(std::byte* table, int64_t row_bytes, std::span<const int64_t> rows, size_t way) {
  volatile std::byte* bytes = table;
  TouchRows(table, row_bytes, rows, way, [bytes](int64_t at) { bytes[at] = std::byte{bytes[at]}; });
}

}  // namespace recperf::bench
