// The batched-copy kernel; copy_tiles.h explains its work list. All of a lane's loads are issued
// before its first store, so their latencies overlap.

#include "kernels/cuda/copy.h"

#include <cstdint>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/table.cuh"

namespace recperf::kernels::cuda {
namespace {

// Not __ldg: knowing that no store can touch it, the compiler would put each load next to its
// store.
template <class Unit>
__device__ __forceinline__ Unit LoadUnit(const void* at) {
  return __ldca(static_cast<const Unit*>(at));
}

template <class Unit>
__device__ __forceinline__ void CopyContiguous(const TiledCopy& copy, uint32_t tile) {
  const uint32_t units = copy.size / sizeof(Unit);
  const uint32_t first = tile * kTileUnits + Lane();
  const Unit* src = reinterpret_cast<const Unit*>(copy.src) + first;
  Unit* dst = reinterpret_cast<Unit*>(copy.dst) + first;
  Unit values[kUnitsPerLane] = {};
  RECPERF_UNROLL
  for (int k = 0; k < kUnitsPerLane; ++k) {
    if (first + k * kWarp < units) values[k] = LoadUnit<Unit>(src + k * kWarp);
  }
  RECPERF_UNROLL
  for (int k = 0; k < kUnitsPerLane; ++k) {
    if (first + k * kWarp < units) dst[k * kWarp] = values[k];
  }
}

// The offsets of a lane's units on one side. Each axis is read once for all of them.
template <int64_t Axis::* kStride>
__device__ __forceinline__ void Locate(const Shape& shape, uint32_t first,
                                       int64_t (&offsets)[kUnitsPerLane]) {
  uint32_t rests[kUnitsPerLane];
  RECPERF_UNROLL
  for (int k = 0; k < kUnitsPerLane; ++k) {
    rests[k] = first + k * kWarp;
    offsets[k] = 0;
  }
  RECPERF_NO_UNROLL
  for (uint32_t a = 0; a < shape.num_axes; ++a) {
    const Divisor size = shape.axes()[a].size;
    const int64_t stride = shape.axes()[a].*kStride;
    RECPERF_UNROLL
    for (int k = 0; k < kUnitsPerLane; ++k) {
      const uint32_t outer = size.Divide(rests[k]);
      offsets[k] += (rests[k] - outer * size.value()) * stride;
      rests[k] = outer;
    }
  }
}

// Past the last unit, the offsets start again. So those lanes may load, and only must not store.
template <class Unit>
__device__ __forceinline__ void CopyStrided(const TiledCopy& copy, const Shape& shape,
                                            uint32_t tile) {
  const uint32_t first = tile * kTileUnits + Lane();
  int64_t offsets[kUnitsPerLane];
  Unit values[kUnitsPerLane];
  Locate<&Axis::src_stride>(shape, first, offsets);
  RECPERF_UNROLL
  for (int k = 0; k < kUnitsPerLane; ++k) values[k] = LoadUnit<Unit>(copy.src + offsets[k]);
  Locate<&Axis::dst_stride>(shape, first, offsets);
  RECPERF_UNROLL
  for (int k = 0; k < kUnitsPerLane; ++k) {
    if (first + k * kWarp < shape.units)
      *reinterpret_cast<Unit*>(copy.dst + offsets[k]) = values[k];
  }
}

// Each row has one unit more, so that a column lies in all banks.
constexpr int kTransposeBytes = kTileRows * (TileColumns(16) + 1) * 16;

// Goes through `shared`, so that both the loads and the stores of a warp are adjacent.
template <class Unit>
__device__ __forceinline__ void Transpose(const TiledCopy& copy, const Shape& shape, uint32_t tile,
                                          std::byte* shared) {
  constexpr int kColumns = TileColumns(sizeof(Unit));
  constexpr int kRowsAtOnce = kWarp / kColumns;
  const std::byte* src = copy.src;
  std::byte* dst = copy.dst;
  uint32_t rows = 0;  // from the tile's corner to the edge
  uint32_t columns = 0;
  RECPERF_NO_UNROLL
  for (uint32_t a = 0; a < shape.num_axes; ++a) {
    const Axis& axis = shape.axes()[a];
    const uint32_t outer = axis.size.Divide(tile);
    const uint32_t at = (tile - outer * axis.size.value()) * (a == 0   ? kTileRows
                                                              : a == 1 ? kColumns
                                                                       : 1);
    src += at * axis.src_stride;
    dst += at * axis.dst_stride;
    if (a == 0) rows = axis.extent - at;
    if (a == 1) columns = axis.extent - at;
    tile = outer;
  }
  const int64_t src_stride = shape.axes()[0].src_stride;
  const int64_t dst_stride = shape.axes()[1].dst_stride;
  const uint32_t lane = Lane();
  const uint32_t row = lane / kColumns;
  const uint32_t column = lane % kColumns;
  src += row * src_stride + column * sizeof(Unit);
  dst += lane * sizeof(Unit);

  Unit values[kColumns] = {};
  RECPERF_UNROLL
  for (int k = 0; k < kColumns; ++k, src += kRowsAtOnce * src_stride) {
    if (row + k * kRowsAtOnce < rows && column < columns) values[k] = LoadUnit<Unit>(src);
  }
  auto* cells = reinterpret_cast<Unit(*)[kColumns + 1]>(shared);
  RECPERF_UNROLL
  for (int k = 0; k < kColumns; ++k) cells[row + k * kRowsAtOnce][column] = values[k];
  __syncwarp();
  RECPERF_UNROLL
  for (uint32_t c = 0; c < uint32_t{kColumns}; ++c, dst += dst_stride) {
    if (lane < rows && c < columns) *reinterpret_cast<Unit*>(dst) = cells[lane][c];
  }
}

template <class Work>
__device__ __forceinline__ void WithUnit(int bytes, const Work& work) {
  if (bytes == 16) return work(uint4{});
  if (bytes == 8) return work(uint2{});
  if (bytes == 4) return work(uint32_t{});
  if (bytes == 2) return work(uint16_t{});
  work(uint8_t{});
}

// Six blocks leave each thread registers for its loads; 96 KiB of them are then in flight per SM.
template <class TableForm>
__global__ void __launch_bounds__(kBlockThreads, 6 - kFewerBlocks)
    BatchedCopy(const __grid_constant__ TableForm table, const TileIndex index) {
  __shared__ uint4 shared[kBlockWarps][kTransposeBytes / sizeof(uint4)];
  auto tile = static_cast<uint32_t>(WarpNumber());
  if (tile >= index.num_tiles) return;
  const auto* copies = reinterpret_cast<const TiledCopy*>(table.data());
  const auto* entry =
      reinterpret_cast<const uint32_t*>(table.data() + index.offset) + (tile >> index.shift);
  const uint32_t first = entry[0];
  const int64_t number = first + FindByEnd(copies + first, entry[1] - first + 1, tile);
  const TiledCopy copy = copies[number];
  if (number > 0) tile -= copies[number - 1].end;

  if (copy.size > 0) {
    const auto bits = static_cast<int>((reinterpret_cast<uintptr_t>(copy.src) |
                                        reinterpret_cast<uintptr_t>(copy.dst) | copy.size) %
                                       16) |
                      16;
    return WithUnit(bits & -bits, [&]<class Unit>(Unit) { CopyContiguous<Unit>(copy, tile); });
  }
  const Shape& shape = *reinterpret_cast<const Shape*>(table.data() - copy.size);
  auto* own = reinterpret_cast<std::byte*>(shared[threadIdx.x / kWarp]);
  WithUnit(shape.unit_bytes, [&]<class Unit>(Unit) {
    if (!shape.transpose) return CopyStrided<Unit>(copy, shape, tile);
    Transpose<Unit>(copy, shape, tile, own);
  });
}

}  // namespace

void Copy(const TiledCopies& copies, const Table& table, Stream stream) {
  if (copies.index.num_tiles > 0) {
    WithTable(table, [&]<class Form>(const Form& form) {
      Launch("launching the batched copy", BatchedCopy<Form>, WarpForEach(copies.index.num_tiles),
             stream, form, copies.index);
    });
  }
  for (const CopyDesc& copy : copies.for_engine) {
    EngineCopy(copy.dst, copy.src, copy.run_bytes, stream);
  }
}

}  // namespace recperf::kernels::cuda
