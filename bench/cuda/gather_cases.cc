// The kernels that move bytes: the batched copy, the sum and the cache's row mover.

#include <algorithm>
#include <array>
#include <span>

#include "bench/cuda/bare.h"
#include "bench/cuda/rig.h"
#include "kernels/cuda/copy.h"
#include "kernels/cuda/embedding.h"
#include "kernels/cuda/sum.h"
#include "lib/copy/copy_planner.h"

namespace recperf::bench {
namespace {

namespace cuda = kernels::cuda;
using Pair = std::array<int64_t, 2>;

GpuArray Patterned(const Rig& rig, int64_t floats) {
  GpuArray array(4 * floats);
  FillPattern(array.data(), floats, Precision::kFloat32, rig.stream());
  return array;
}

enum class Layout { kContiguous, kSideBySide, kTransposed };

void CopyMatrices(Rig& rig, int64_t count, Pair sizes, Layout layout) {
  const auto [rows, columns] = sizes;
  const int64_t each = rows * columns;
  const Pair from = layout == Layout::kTransposed ? Pair{1, rows} : Pair{columns, 1};
  const Pair to = {layout == Layout::kSideBySide ? count * columns : columns, 1};
  const int64_t apart = layout == Layout::kSideBySide ? columns : each;
  const GpuArray src = Patterned(rig, count * each);
  const GpuArray dst(src.bytes());
  CopyPlanner planner;
  for (int64_t i = 0; i < count; ++i)
    planner.Add({src.data<float>() + i * each, dst.data<float>() + i * apart, sizes, from, to, 4});
  const cuda::TiledCopies tiled = cuda::TileCopies(planner.list(), /*between_gpus=*/false);
  const GpuArray table(std::ssize(tiled.table));
  cuda::Write(table.data(), tiled.table, rig.stream());

  rig.TimeCeiling("one cudaMemcpyAsync", 2 * src.bytes(),
                  [&] { cuda::EngineCopy(dst.data(), src.data(), src.bytes(), rig.stream()); });
  for (const bool on_device : {false, true}) {
    if (!on_device && tiled.table.size() > cuda::kInlineTableBytes) continue;
    const auto copy = [&] {
      cuda::Copy(tiled, {tiled.table, on_device ? table.data() : nullptr}, rig.stream());
    };
    cuda::Zero(dst.data(), dst.bytes(), rig.stream());
    copy();
    const std::vector<float> copied = dst.Read<float>(0, count * each);
    for (int64_t n = 0; n < count * each; ++n) {
      const int64_t i = n / each;
      const int64_t row = n % each / columns;
      const int64_t column = n % columns;
      Expect(copied[i * apart + row * to[0] + column] ==
                 PatternAt(i * each + row * from[0] + column * from[1]),
             "a copy");
    }
    rig.Time(on_device ? "its table on the device" : "its table in the launch", 2 * src.bytes(),
             copy);
  }
}

void SumArrays(Rig& rig, int64_t count, int64_t size) {
  const GpuArray src = Patterned(rig, count * size);
  const GpuArray out(4 * size);
  std::vector<const void*> inputs(count);
  for (int64_t k = 0; k < count; ++k) inputs[k] = src.data<float>() + k * size;
  const auto sum = [&] {
    cuda::Sum({inputs.data(), count, out.data(), kernels::SumType::kFloat}, size,
              {std::as_bytes(std::span(inputs))}, rig.stream());
  };
  sum();
  const std::vector<float> sums = out.Read<float>(0, size);
  for (int64_t i = 0; i < size; ++i) {
    float expected = 0;
    for (int64_t k = 0; k < count; ++k) expected += PatternAt(k * size + i);
    Expect(sums[i] == expected, "a sum");
  }
  rig.TimeCeiling("a bare read", src.bytes(),
                  [&] { BareRead(src.data(), src.bytes(), rig.stream()); });
  rig.Time("the sum", src.bytes(), sum);
}

void MoveCacheRows(Rig& rig, int64_t count, bool into_array) {
  constexpr int64_t kFloats = 132;
  const int64_t bytes = count * kFloats * 4;
  const GpuArray cache = Patterned(rig, 7 * count * kFloats);
  void* block = nullptr;
  cuda::Check(cudaMallocHost(&block, bytes + count * 8), "cudaMallocHost");
  const std::shared_ptr<void> pinned(block, cudaFreeHost);
  auto* packed = static_cast<float*>(block);
  auto* rows = reinterpret_cast<int64_t*>(packed + count * kFloats);
  for (int64_t i = 0; i < count; ++i) rows[i] = 7 * (count - 1 - i);
  for (int64_t i = 0; i < count * kFloats; ++i) packed[i] = static_cast<float>(i);
  const auto move = [&](int blocks) {
    cuda::MoveRows({cache.data(), kFloats * 4, rows, count, static_cast<std::byte*>(block),
                    kFloats * 4, into_array},
                   rig.stream(), {.mover_blocks = blocks});
  };
  move(cuda::Tuning().mover_blocks);
  const std::vector<float> all = cache.Read<float>(0, cache.bytes() / 4);
  for (int64_t i = 0; i < count * kFloats; ++i) {
    const int64_t at = rows[i / kFloats] * kFloats + i % kFloats;
    Expect(into_array ? all[at] == static_cast<float>(i) : packed[i] == PatternAt(at),
           "a moved row");
  }
  rig.TimeCeiling("one cudaMemcpyAsync of pinned memory", bytes, [&] {
    into_array ? cuda::EngineCopy(cache.data(), block, bytes, rig.stream())
               : cuda::EngineCopy(block, cache.data(), bytes, rig.stream());
  });
  for (const int blocks : {2, 4, 8, 16, 32, 64})
    rig.Time("mover_blocks=" + std::to_string(blocks), bytes, [&] { move(blocks); });
  cuda::SynchronizeDevice();
}

}  // namespace

void RunGatherCases(Rig& rig) {
  const auto copy = [&](const char* name, int64_t count, Pair sizes, Layout layout) {
    rig.Run(name, [&] { CopyMatrices(rig, count, sizes, layout); });
  };
  const Pair large{rig.Size(8192, 33), rig.Size(512, 36)};
  copy("copy/many_small", 256, {16, 16}, Layout::kContiguous);
  copy("copy/very_many_small", rig.Size(4096, 700), {4, 4}, Layout::kContiguous);
  copy("copy/large", 8, large, Layout::kContiguous);
  copy("copy/merge_many_small", 256, {16, 16}, Layout::kSideBySide);
  copy("copy/merge_large", 8, large, Layout::kSideBySide);
  copy("copy/transposed", 8, large, Layout::kTransposed);
  rig.Run("sum/typical", [&] { SumArrays(rig, 8, rig.Size(1 << 20, 1028)); });
  rig.Run("move_rows/fill", [&] { MoveCacheRows(rig, rig.Size(20'000, 133), true); });
  rig.Run("move_rows/evict", [&] { MoveCacheRows(rig, rig.Size(20'000, 133), false); });
}

}  // namespace recperf::bench
