// Prepares a copy list for the GPU. Plain host code.
//
// Each copy is moved in units: the widest power of two, up to 16 bytes, that its addresses, strides
// and run length allow. It is cut into tiles, and one warp moves one tile, so every warp issues
// about the same number of loads whatever the mix of sizes. A copy of over kMostUnits is first cut
// into several, so the kernel counts in 32 bits.
//
// The table is TiledCopy[num_copies], the shapes of the strided ones, and an index. Entry i of that
// is the number of the copy that holds tile i << index.shift.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/copy_desc.h"
#include "kernels/host_device.h"

namespace recperf::kernels::cuda {

inline constexpr int kUnitsPerLane = 8;
inline constexpr int kTileUnits = 32 * kUnitsPerLane;
inline constexpr int64_t kMostUnits = int64_t{1} << 30;

// A tile of a transpose has this many rows of the source, and TileColumns of each.
inline constexpr int kTileRows = 32;
RECPERF_HOST_DEVICE constexpr int TileColumns(int unit_bytes) {
  return unit_bytes <= 4 ? 32 : 128 / unit_bytes;
}

// Between GPUs, a contiguous copy of this size hides the microseconds that a call to the copy
// engine costs, and leaves the multiprocessors free. Within one GPU, the kernel is at least as
// fast.
inline constexpr int64_t kEngineBytes = int64_t{8} << 20;

struct TiledCopy {
  const std::byte* src;
  std::byte* dst;
  uint32_t end;  // tiles in this copy and in all before it
  int32_t size;  // its bytes if it is contiguous; if not, minus its Shape's offset in the table
};

// Divides numbers below 2^31 by a multiplication (Granlund and Montgomery, 1994).
class Divisor {
 public:
  explicit Divisor(int64_t value);

  RECPERF_HOST_DEVICE uint32_t value() const { return value_; }
  RECPERF_HOST_DEVICE uint32_t Divide(uint32_t n) const {
    return (static_cast<uint32_t>(uint64_t{n} * factor_ >> 32) + n) >> shift_;
  }

 private:
  uint32_t value_;
  uint32_t shift_;
  uint32_t factor_;
};

struct Axis {
  int64_t src_stride;  // bytes
  int64_t dst_stride;
  Divisor size;
  uint32_t extent;  // of a transpose's first two axes, whose `size` counts tiles, in units
};

// Its axes follow it, innermost first.
struct Shape {
  uint32_t units;
  uint16_t num_axes;
  uint8_t unit_bytes;
  bool transpose;  // axis 0 is contiguous in the destination, and axis 1 in the source

  RECPERF_HOST_DEVICE const Axis* axes() const { return reinterpret_cast<const Axis*>(this + 1); }
};

struct TileIndex {
  uint32_t offset;  // in the table
  uint32_t shift;
  uint32_t num_tiles;
};

struct TiledCopies {
  std::vector<std::byte> table;
  int64_t num_copies = 0;
  TileIndex index{};
  std::vector<CopyDesc> for_engine;
};

TiledCopies TileCopies(const CopyList& list, bool between_gpus);

}  // namespace recperf::kernels::cuda
