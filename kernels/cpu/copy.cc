#include "kernels/cpu/copy.h"

#include <algorithm>
#include <cassert>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/copy.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace recperf::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kLine = 64;
// From here on libc's memcpy, which uses `rep movsb`, beats a vector loop.
constexpr int64_t kLibcRun = 4096;
// A shorter run has too few whole cache lines to gain from streaming stores.
constexpr int64_t kStreamedRun = 512;
constexpr CopyDim kOnce{1, 0, 0};

// Two overlapping moves cover any length from kBytes to 2 * kBytes.
template <int64_t kBytes>
HWY_INLINE void CopyEnds(const std::byte* src, std::byte* dst, int64_t bytes) {
  std::memcpy(dst, src, kBytes);
  std::memcpy(dst + bytes - kBytes, src + bytes - kBytes, kBytes);
}

template <bool kStream>
HWY_INLINE void CopyLine(const std::byte* src, std::byte* dst) {
  const hn::CappedTag<uint8_t, kLine> d;
  const auto* from = reinterpret_cast<const uint8_t*>(src);
  auto* to = reinterpret_cast<uint8_t*>(dst);
  HWY_UNROLL(4)
  for (size_t i = 0; i < kLine; i += hn::Lanes(d)) {
    if constexpr (kStream) {
      hn::Stream(hn::LoadU(d, from + i), d, to + i);
    } else {
      hn::StoreU(hn::LoadU(d, from + i), d, to + i);
    }
  }
}

HWY_INLINE void CopyCached(const std::byte* src, std::byte* dst, int64_t bytes) {
  if (bytes >= kLibcRun) {
    std::memcpy(dst, src, bytes);
  } else if (bytes >= kLine) {
    for (int64_t i = 0; i < bytes - kLine; i += kLine) CopyLine<false>(src + i, dst + i);
    CopyLine<false>(src + bytes - kLine, dst + bytes - kLine);
  } else if (bytes >= 32) {
    CopyEnds<32>(src, dst, bytes);
  } else if (bytes >= 16) {
    CopyEnds<16>(src, dst, bytes);
  } else if (bytes >= 8) {
    CopyEnds<8>(src, dst, bytes);
  } else if (bytes >= 4) {
    CopyEnds<4>(src, dst, bytes);
  } else if (bytes >= 2) {
    CopyEnds<2>(src, dst, bytes);
  } else if (bytes == 1) {
    *dst = *src;
  }
}

// Hardware prefetch stops at each 4 KiB page, so one sequential stream leaves memory idle. This
// copies several runs in step.
constexpr int64_t kStreams = 8;
constexpr int64_t kAhead = 4 * kLine;

// `coming` is a run of the same length that follows soon, or null.
HWY_INLINE void StreamAlone(const std::byte* src, std::byte* dst, int64_t bytes,
                            const std::byte* coming) {
  auto done = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(dst) % kLine);
  CopyCached(src, dst, done);
  for (; done + kLine <= bytes; done += kLine) {
    if (coming != nullptr) __builtin_prefetch(coming + done);
    CopyLine<true>(src + done, dst + done);
  }
  CopyCached(src + done, dst + done, bytes - done);
}

// Streams `count` runs of `bytes`. Each source's next run is `src_step` further on.
void StreamTogether(const std::byte** from, std::byte** to, int64_t count, int64_t bytes,
                    int64_t src_step, StoreMode mode) {
  if (mode == StoreMode::kStreamingInOrder) {
    for (int64_t s = 0; s < count; ++s) {
      // Hardware prefetch takes a while to find each run, so only long ones are left to it.
      const std::byte* coming = s + 1 < count ? from[s + 1] : from[0] + src_step;
      StreamAlone(from[s], to[s], bytes, bytes > kLibcRun || src_step == 0 ? nullptr : coming);
    }
    return;
  }
  int64_t left[kStreams];
  for (int64_t s = 0; s < count; ++s) {
    const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to[s]) % kLine);
    CopyCached(from[s], to[s], head);
    from[s] += head;
    to[s] += head;
    left[s] = bytes - head;
  }
  const int64_t common = *std::min_element(left, left + count) / kLine * kLine;
  for (int64_t i = 0; i < common; i += 2 * kLine) {
    const int64_t ahead = i + kAhead < common ? kAhead : kAhead - common + src_step;
    for (int64_t s = 0; s < count; ++s) {
      __builtin_prefetch(from[s] + i + ahead);
      __builtin_prefetch(from[s] + i + ahead + kLine);
      CopyLine<true>(from[s] + i, to[s] + i);
      if (i + kLine < common) CopyLine<true>(from[s] + i + kLine, to[s] + i + kLine);
    }
  }
  for (int64_t s = 0; s < count; ++s)
    CopyCached(from[s] + common, to[s] + common, left[s] - common);
}

void StreamRuns(const std::byte* src, std::byte* dst, int64_t bytes, const CopyDim& runs,
                StoreMode mode) {
  for (int64_t first = 0; first < runs.size; first += kStreams) {
    const int64_t count = std::min(kStreams, runs.size - first);
    const std::byte* from[kStreams];
    std::byte* to[kStreams];
    for (int64_t s = 0; s < count; ++s) {
      from[s] = src + (first + s) * runs.src_stride;
      to[s] = dst + (first + s) * runs.dst_stride;
    }
    StreamTogether(from, to, count, bytes, kStreams * runs.src_stride, mode);
  }
}

HWY_INLINE void CopyRun(const std::byte* src, std::byte* dst, int64_t bytes, StoreMode mode) {
  constexpr int64_t kPage = 4096;
  if (mode == StoreMode::kStreaming && bytes >= kStreams * kPage) {
    const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(dst) % kLine);
    const int64_t pages = (bytes - head) / kPage;
    const int64_t done = head + pages * kPage;
    CopyCached(src, dst, head);
    StreamRuns(src + head, dst + head, kPage, {pages, kPage, kPage}, mode);
    CopyCached(src + done, dst + done, bytes - done);
  } else if (mode != StoreMode::kCached && bytes >= kStreamedRun) {
    StreamRuns(src, dst, bytes, kOnce, mode);
  } else {
    CopyCached(src, dst, bytes);
  }
}

// kBytes is the run's length if known when compiling, else 0.
template <int64_t kBytes>
HWY_INLINE void CopyRuns(const std::byte* src, std::byte* dst, int64_t bytes, CopyDim inner,
                         CopyDim outer) {
  for (int64_t j = 0; j < outer.size; ++j) {
    const std::byte* from = src + j * outer.src_stride;
    std::byte* to = dst + j * outer.dst_stride;
    HWY_UNROLL(2)
    for (int64_t i = 0; i < inner.size; ++i) {
      if constexpr (kBytes == 0) {
        CopyCached(from + i * inner.src_stride, to + i * inner.dst_stride, bytes);
      } else if constexpr (kBytes == kLine) {
        CopyLine<false>(from + i * inner.src_stride, to + i * inner.dst_stride);
      } else {
        std::memcpy(to + i * inner.dst_stride, from + i * inner.src_stride, kBytes);
      }
    }
  }
}

// Transposes a square of 16 bytes a side in registers.
template <class T>
HWY_INLINE void TransposeSquare(const std::byte* src, int64_t src_stride, std::byte* dst,
                                int64_t dst_stride) {
  constexpr int64_t kSide = 16 / sizeof(T);
  const hn::Full128<T> d;
  const hn::Full128<uint8_t> d8;
  hn::Vec<decltype(d)> rows[kSide];
  hn::Vec<decltype(d)> mixed[kSide];
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kSide; ++i) {
    rows[i] = hn::BitCast(d, hn::LoadU(d8, reinterpret_cast<const uint8_t*>(src + i * src_stride)));
  }
  HWY_UNROLL(4)
  for (int64_t round = 1; round < kSide; round *= 2) {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kSide; ++i) {
    hn::StoreU(hn::BitCast(d8, rows[i]), d8, reinterpret_cast<uint8_t*>(dst + i * dst_stride));
  }
}

// Runs of one T each: a broadcast, a transpose or a plain gather.
template <class T>
void CopyElements(const std::byte* src, std::byte* dst, CopyDim inner, CopyDim outer) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kSide = 16 / kSize;
  const hn::ScalableTag<T> d;
  const hn::Repartition<uint8_t, decltype(d)> d8;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if (inner.dst_stride == kSize && inner.src_stride == 0 && inner.size >= lanes) {
    for (int64_t j = 0; j < outer.size; ++j) {
      T value;
      std::memcpy(&value, src + j * outer.src_stride, kSize);
      const auto filled = hn::BitCast(d8, hn::Set(d, value));
      auto* to = reinterpret_cast<uint8_t*>(dst + j * outer.dst_stride);
      for (int64_t i = 0; i < inner.size - lanes; i += lanes)
        hn::StoreU(filled, d8, to + i * kSize);
      hn::StoreU(filled, d8, to + (inner.size - lanes) * kSize);
    }
    return;
  }
  if (inner.dst_stride != kSize || outer.src_stride != kSize || inner.size < kSide ||
      outer.size < kSide) {
    return CopyRuns<kSize>(src, dst, kSize, inner, outer);
  }
  // Tiles keep both sides' lines in L1 until they are used up. Squares at the edges overlap.
  constexpr int64_t kTile = 2 * kLine / kSize;
  for (int64_t j0 = 0; j0 < outer.size; j0 += kTile) {
    for (int64_t i0 = 0; i0 < inner.size; i0 += kTile) {
      for (int64_t j1 = j0; j1 < std::min(j0 + kTile, outer.size); j1 += kSide) {
        for (int64_t i1 = i0; i1 < std::min(i0 + kTile, inner.size); i1 += kSide) {
          const int64_t j = std::min(j1, outer.size - kSide);
          const int64_t i = std::min(i1, inner.size - kSide);
          TransposeSquare<T>(src + i * inner.src_stride + j * kSize, inner.src_stride,
                             dst + j * outer.dst_stride + i * kSize, outer.dst_stride);
        }
      }
    }
  }
}

void CopyPlane(const std::byte* src, std::byte* dst, int64_t bytes, CopyDim inner, CopyDim outer,
               StoreMode mode) {
  if (mode != StoreMode::kCached && bytes >= kStreamedRun) {
    for (int64_t j = 0; j < outer.size; ++j) {
      StreamRuns(src + j * outer.src_stride, dst + j * outer.dst_stride, bytes, inner, mode);
    }
    return;
  }
  switch (bytes) {
    case 1:
      return CopyElements<uint8_t>(src, dst, inner, outer);
    case 2:
      return CopyElements<uint16_t>(src, dst, inner, outer);
    case 4:
      return CopyElements<uint32_t>(src, dst, inner, outer);
    case 8:
      return CopyElements<uint64_t>(src, dst, inner, outer);
    case 16:
      return CopyRuns<16>(src, dst, bytes, inner, outer);
    case 32:
      return CopyRuns<32>(src, dst, bytes, inner, outer);
    case kLine:
      return CopyRuns<kLine>(src, dst, bytes, inner, outer);
    default:
      return CopyRuns<0>(src, dst, bytes, inner, outer);
  }
}

// Bytes [begin, end) of one copy that has outer dimensions.
void CopyStrided(const CopyDesc& copy, const CopyDim* dims, StoreMode mode, int64_t begin,
                 int64_t end) {
  const int64_t bytes = copy.run_bytes;
  while (begin < end) {
    const int64_t run = begin / bytes;
    const int64_t skip = begin % bytes;
    const int64_t whole_runs = (end - begin) / bytes;
    const RunOffsets at = LocateRun(dims, copy.num_dims, run);
    if (skip != 0 || whole_runs == 0) {
      const int64_t part = std::min(bytes - skip, end - begin);
      CopyRun(copy.src + at.src + skip, copy.dst + at.dst + skip, part, mode);
      begin += part;
      continue;
    }
    CopyDim inner = dims[0];
    inner.size = std::min(inner.size - run % inner.size, whole_runs);
    CopyDim outer = kOnce;
    if (copy.num_dims > 1 && inner.size == dims[0].size) {
      outer = dims[1];
      outer.size = std::min(outer.size - run / inner.size % outer.size, whole_runs / inner.size);
    }
    CopyPlane(copy.src + at.src, copy.dst + at.dst, bytes, inner, outer, mode);
    begin += outer.size * inner.size * bytes;
  }
}

bool IsWide(const CopyDesc& copy, StoreMode mode) {
  return copy.run_bytes >= (mode != StoreMode::kCached ? kStreamedRun : kLibcRun);
}

// How many copies from `first` on, ending by byte `end`, are column blocks of one height: narrow
// ones, or when streaming, up to kStreams wide ones of one width.
int64_t CountColumnBlocks(const CopyList& list, StoreMode mode, int64_t first, int64_t end) {
  const CopyDesc& leader = list.descs[first];
  const bool wide = IsWide(leader, mode);
  if (wide && mode == StoreMode::kCached) return 0;
  const int64_t stop = wide ? std::min(list.num_descs, first + kStreams) : list.num_descs;
  const int64_t height = list.dims[leader.first_dim].size;
  int64_t last = first;
  for (; last < stop; ++last) {
    const CopyDesc& copy = list.descs[last];
    if (copy.end > end || copy.num_dims != 1) break;
    const CopyDim& rows = list.dims[copy.first_dim];
    if (rows.size != height || rows.dst_stride == copy.run_bytes) break;
    if (wide ? copy.run_bytes != leader.run_bytes : IsWide(copy, mode)) break;
  }
  return wide && last - first < kStreams / 2 ? 0 : last - first;
}

// Copies runs of a line or more, and meanwhile prefetches as much from `ahead`.
template <bool kStream, bool kPrefetch>
HWY_INLINE void CopyBand(const std::byte* src, std::byte* dst, int64_t bytes, CopyDim band,
                         const std::byte* ahead, int64_t ahead_stride) {
  const int64_t last = bytes - kLine;
  for (int64_t i = 0; i < band.size; ++i, src += band.src_stride, dst += band.dst_stride) {
    for (int64_t at = 0; at < last; at += kLine) {
      if (kPrefetch) __builtin_prefetch(ahead + i * ahead_stride + at);
      CopyLine<kStream>(src + at, dst + at);
    }
    if (kPrefetch) __builtin_prefetch(ahead + i * ahead_stride + last);
    CopyLine<kStream>(src + last, dst + last);
  }
}

// Zen streams pieces of under four lines slowly. That pays only once the copy overflows a core's
// 32 MiB of cache.
bool StreamsNarrowBlocks(const CopyList& list, const CopyDesc& first, StoreMode mode) {
  if (mode != StoreMode::kStreamingInOrder) return mode == StoreMode::kStreaming;
  return first.run_bytes >= 4 * kLine || list.descs[list.num_descs - 1].end >= 16 << 20;
}

// Block by block, each row would touch a new page and use a fraction of what is fetched. Going
// through the rows across all blocks makes a few sequential streams instead.
void CopyNarrowBlocks(const CopyDesc* copies, int64_t count, const CopyDim* dims, StoreMode mode,
                      bool stream) {
  // Rows that are a power of two apart share one L1 set, which has 8 to 12 ways.
  constexpr int64_t kBand = 8;
  const int64_t height = dims[copies->first_dim].size;
  for (int64_t row = 0; row < height; row += kBand) {
    for (const CopyDesc* copy = copies; copy != copies + count; ++copy) {
      const CopyDim rows = dims[copy->first_dim];
      const CopyDim band{std::min(kBand, height - row), rows.src_stride, rows.dst_stride};
      const std::byte* src = copy->src + row * rows.src_stride;
      std::byte* dst = copy->dst + row * rows.dst_stride;
      const int64_t bytes = copy->run_bytes;
      if (bytes < kLine) {
        CopyPlane(src, dst, bytes, band, kOnce, StoreMode::kCached);
      } else if (mode == StoreMode::kCached && bytes < kStreamedRun) {
        CopyBand<false, false>(src, dst, bytes, band, nullptr, 0);
      } else {
        // Hardware prefetch cannot follow the jumps between blocks.
        const int64_t next = copy - copies + 2;
        const CopyDesc& coming = copies[next < count ? next : next - count];
        const int64_t stride = dims[coming.first_dim].src_stride;
        const std::byte* ahead = coming.src + (next < count ? row : row + kBand) * stride;
        const auto edges = reinterpret_cast<intptr_t>(dst) | rows.dst_stride | bytes;
        if (stream && edges % kLine == 0) {
          CopyBand<true, true>(src, dst, bytes, band, ahead, stride);
        } else {
          CopyBand<false, true>(src, dst, bytes, band, ahead, stride);
        }
      }
    }
  }
}

// Reads each block in long sequential stretches, which hardware prefetch follows.
void StreamDenseBlocks(const CopyDesc* copies, int64_t count, const CopyDim* dims) {
  const int64_t bytes = copies->run_bytes;
  const int64_t height = dims[copies->first_dim].size;
  const int64_t band = 1 + (256 << 10) / bytes;
  for (int64_t first = 0; first < height; first += band) {
    for (const CopyDesc* copy = copies; copy != copies + count; ++copy) {
      const int64_t stride = dims[copy->first_dim].dst_stride;
      for (int64_t row = first; row < std::min(first + band, height); ++row)
        StreamAlone(copy->src + row * bytes, copy->dst + row * stride, bytes, nullptr);
    }
  }
}

void StreamWideBlocks(const CopyDesc* copies, int64_t count, const CopyDim* dims, StoreMode mode) {
  const auto is_dense = [dims](const CopyDesc& copy) {
    return dims[copy.first_dim].src_stride == copy.run_bytes;
  };
  if (mode == StoreMode::kStreamingInOrder && std::all_of(copies, copies + count, is_dense))
    return StreamDenseBlocks(copies, count, dims);
  for (int64_t row = 0; row < dims[copies->first_dim].size; ++row) {
    const std::byte* from[kStreams];
    std::byte* to[kStreams];
    for (int64_t s = 0; s < count; ++s) {
      from[s] = copies[s].src + row * dims[copies[s].first_dim].src_stride;
      to[s] = copies[s].dst + row * dims[copies[s].first_dim].dst_stride;
    }
    StreamTogether(from, to, count, copies->run_bytes, dims[copies->first_dim].src_stride, mode);
  }
}

}  // namespace

void CopyRange(const CopyList& list, StoreMode mode, int64_t begin, int64_t end) {
  for (int64_t index = FindByEnd(list.descs, list.num_descs, begin); begin < end; ++index) {
    const CopyDesc& copy = list.descs[index];
    const int64_t skip = begin - CopyBegin(list, index);
    const int64_t bytes = std::min(copy.end, end) - begin;
    if (copy.num_dims == 0) {
      CopyRun(copy.src + skip, copy.dst + skip, bytes, mode);
    } else if (const int64_t blocks = skip == 0 ? CountColumnBlocks(list, mode, index, end) : 0;
               blocks > 1) {
      if (IsWide(copy, mode)) {
        StreamWideBlocks(&copy, blocks, list.dims, mode);
      } else {
        CopyNarrowBlocks(&copy, blocks, list.dims, mode, StreamsNarrowBlocks(list, copy, mode));
      }
      index += blocks - 1;
    } else {
      CopyStrided(copy, list.dims + copy.first_dim, mode, skip, skip + bytes);
    }
    begin = list.descs[index].end;
  }
  if (mode != StoreMode::kCached) hwy::FlushStream();
}

}  // namespace recperf::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace recperf::kernels::cpu {

HWY_EXPORT(CopyRange);

// Zen holds a load back behind a streaming store to the same place in another page. Runs in step
// often meet that, and then go at a third of the speed.
StoreMode BestStreamingMode() {
  return __builtin_cpu_is("amd") ? StoreMode::kStreamingInOrder : StoreMode::kStreaming;
}

void Copy(const CopyList& list, StoreMode mode, int64_t begin, int64_t end) {
  assert(begin >= end || (begin >= 0 && end <= CopyBegin(list, list.num_descs)));
  if (begin < end) HWY_DYNAMIC_DISPATCH(CopyRange)(list, mode, begin, end);
}

}  // namespace recperf::kernels::cpu
#endif
