// The kernel that fills and evicts cache slots.

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/embedding.h"
#include "kernels/cuda/launch.cuh"

namespace recperf::kernels::cuda {
namespace {

// The link to the host is slow to answer, so the few blocks are large.
constexpr int kMoverThreads = 512;
constexpr int kRowsInFlight = 4;

// Lane k reads the number of the warp's row k, so that all come over the link at once.
template <class Unit>
__global__ void __launch_bounds__(kMoverThreads) RowMover(const RowMoves moves) {
  const int64_t units = moves.bytes / static_cast<int64_t>(sizeof(Unit));
  for (int64_t first = WarpNumber() * kRowsInFlight; first < moves.count;
       first += GridWarps() * kRowsInFlight) {
    const bool reads = Lane() < kRowsInFlight && first + Lane() < moves.count;
    const int64_t mine = reads ? moves.rows[first + Lane()] : 0;
    Unit* rows[kRowsInFlight];
    RECPERF_UNROLL
    for (int r = 0; r < kRowsInFlight; ++r) {
      rows[r] =
          reinterpret_cast<Unit*>(moves.array + __shfl_sync(kAllLanes, mine, r) * moves.stride);
    }
    Unit* packed = reinterpret_cast<Unit*>(moves.packed) + first * units;
    for (int64_t unit = Lane(); unit < units; unit += kWarp) {
      Unit values[kRowsInFlight] = {};
      RECPERF_UNROLL
      for (int r = 0; r < kRowsInFlight; ++r) {
        if (first + r < moves.count)
          values[r] = (moves.into_array ? packed + r * units : rows[r])[unit];
      }
      RECPERF_UNROLL
      for (int r = 0; r < kRowsInFlight; ++r) {
        if (first + r < moves.count)
          (moves.into_array ? rows[r] : packed + r * units)[unit] = values[r];
      }
    }
  }
}

}  // namespace

void MoveRows(const RowMoves& moves, Stream stream, const Tuning& tuning) {
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(moves.array) | moves.stride |
                              reinterpret_cast<uintptr_t>(moves.packed) | moves.bytes;
  const auto kernel = addresses % 16 == 0  ? RowMover<uint4>
                      : addresses % 4 == 0 ? RowMover<uint32_t>
                                           : RowMover<uint16_t>;
  const int64_t warps = CeilDiv(moves.count, kRowsInFlight);
  const int threads = static_cast<int>(std::min<int64_t>(warps * kWarp, kMoverThreads));
  const int64_t blocks = CeilDiv(warps * kWarp, kMoverThreads);
  Launch("launching the row mover", kernel,
         {std::min<int64_t>(blocks, tuning.mover_blocks), threads}, stream, moves);
}

}  // namespace recperf::kernels::cuda
