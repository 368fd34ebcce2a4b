// The CUDA kernels and their launch code, run on the host. They must give the same bytes as the CPU
// kernels.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <span>

#include "kernels/cpu/copy.h"
#include "kernels/cpu/sum.h"
#include "kernels/cuda/copy.h"
#include "kernels/cuda/sum.h"
#include "tests/kernels/copy_cases.h"
#include "tests/kernels/fake_gpus.h"
#include "tests/kernels/sum_cases.h"

namespace recperf::test {
namespace {

namespace cpu = kernels::cpu;
namespace cuda = kernels::cuda;

// As in a real launch, only a table that is too long for the parameters has a copy on the device.
cuda::Table TableOf(std::span<const std::byte> bytes) {
  return {bytes, bytes.size() > cuda::kInlineTableBytes ? bytes.data() : nullptr};
}

std::span<const cuda::TiledCopy> CopiesOf(const cuda::TiledCopies& tiled) {
  return {reinterpret_cast<const cuda::TiledCopy*>(tiled.table.data()),
          static_cast<size_t>(tiled.num_copies)};
}

const cuda::Shape& ShapeOf(const cuda::TiledCopies& tiled, const cuda::TiledCopy& copy) {
  return *reinterpret_cast<const cuda::Shape*>(tiled.table.data() - copy.size);
}

class CudaKernels : public testing::Test {
 protected:
  CudaKernels() { fake::settings.host_is_reachable = true; }

  void Launch(const std::function<void()>& launch) {
    for (const fake::Call& call : fake::CallsOf(launch)) {
      if (call.kind == fake::Call::kLaunch) forms_.insert(call.parameter_bytes);
    }
    cuda::SynchronizeDevice();
  }

  cuda::TiledCopies ExpectCopies(CopyBatch& batch, bool between_gpus = false) {
    cpu::Copy(batch.planner().list(), cpu::StoreMode::kCached, 0, batch.planner().bytes());
    EXPECT_TRUE(batch.Arrived());
    cuda::TiledCopies tiled = cuda::TileCopies(batch.planner().list(), between_gpus);
    Launch([&] { cuda::Copy(tiled, TableOf(tiled.table), nullptr); });
    EXPECT_TRUE(batch.Arrived());
    return tiled;
  }

  void ExpectSums(SumCase sum) {
    const kernels::SumArgs args = sum.args();
    cpu::Sum(args, 0, sum.size());
    ASSERT_TRUE(sum.Arrived());
    const cuda::Table table = TableOf(std::as_bytes(std::span(args.inputs, args.num_inputs)));
    Launch([&] { cuda::Sum(args, sum.size(), table, nullptr); });
    ASSERT_TRUE(sum.Arrived());
  }

  Random random_{2};  // NOLINT(bugprone-random-generator-seed): repeatable
  std::set<size_t> forms_;
};

TEST_F(CudaKernels, CopiesRandomBatchesWithEveryWidthOfLoad) {
  std::set<int> units;
  for (int round = 0; round < 200 && !HasFailure(); ++round) {
    CopyBatch batch(random_, Draw(random_, 0, 6));
    const cuda::TiledCopies tiled = ExpectCopies(batch);
    for (const cuda::TiledCopy& copy : CopiesOf(tiled)) {
      if (copy.size < 0) units.insert(ShapeOf(tiled, copy).unit_bytes);
    }
  }
  EXPECT_EQ(units, (std::set{1, 2, 4, 8, 16}));
}

TEST_F(CudaKernels, CopiesWithEveryFormOfTable) {
  for (const int64_t count : {1, 100, 256, 500, 700}) {
    CopyBatch batch;
    for (int64_t i = 0; i < count; ++i) batch.Add({{1 + i % 7}, {1}, {1}, 4});
    ExpectCopies(batch);
  }
  EXPECT_EQ(forms_.size(), 5);
}

TEST_F(CudaKernels, FindsTilesAmongVeryUnevenCopies) {
  CopyBatch batch;
  for (int64_t i = 0; i < 90; ++i) batch.Add({{i % 40 == 7 ? 70'000 : 3}, {1}, {1}, 4});
  ExpectCopies(batch);
}

TEST_F(CudaKernels, TransposesAroundTileEdges) {
  for (const int64_t element : {1, 2, 4, 8, 16}) {
    for (const auto& [rows, columns] : {std::pair{8, 8}, {31, 33}, {32, 32}, {65, 17}}) {
      CopyBatch batch;
      const int64_t plane = int64_t{rows} * columns;
      batch.Add({{2, columns, rows}, {plane, 1, columns}, {plane, rows, 1}, element});
      const cuda::TiledCopies tiled = ExpectCopies(batch);
      EXPECT_TRUE(ShapeOf(tiled, CopiesOf(tiled)[0]).transpose);
    }
  }
}

TEST_F(CudaKernels, CopiesRunsAroundTileEdgesAtEveryAlignment) {
  for (const int64_t bytes : {1, 255, 256, 257, 4095, 4096, 4097, 32769}) {
    CopyBatch batch;
    for (int64_t shift = 0; shift < 16; ++shift) {
      batch.Add({{bytes}, {1}, {1}, 1, shift, shift});
      if (bytes < 5000) batch.Add({{bytes}, {1}, {1}, 1, 0, shift});
    }
    ExpectCopies(batch);
  }
}

TEST_F(CudaKernels, LeavesToTheEngineOnlyLargeContiguousCopiesBetweenGpus) {
  CopyBatch batch;
  batch.Add({{5}, {2}, {1}, 4});
  batch.Add({{cuda::kEngineBytes / 16}, {1}, {1}, 16});
  batch.Add({{9}, {1}, {3}, 2});
  const cuda::TiledCopies tiled = ExpectCopies(batch, /*between_gpus=*/true);
  EXPECT_EQ(tiled.for_engine.size(), 1);
  EXPECT_EQ(tiled.index.num_tiles, 2);
  EXPECT_TRUE(cuda::TileCopies(batch.planner().list(), /*between_gpus=*/false).for_engine.empty());
}

TEST_F(CudaKernels, WritesTablesOfAnyLength) {
  for (const size_t words : {1, 128, 129, 4096, 4097, 9000}) {
    std::vector<uint32_t> table(words);
    std::iota(table.begin(), table.end(), 1);
    std::vector<uint32_t> written(words);
    Launch([&] { cuda::Write(written.data(), std::as_bytes(std::span(table)), nullptr); });
    EXPECT_EQ(written, table);
  }
}

// Only the last blocks run, so only a few pages of the destination ever exist.
TEST_F(CudaKernels, IndexesPast32Bits) {
  constexpr int64_t kWidth = 251;
  constexpr int64_t kRows = (int64_t{1} << 32) / kWidth + 100;
  constexpr int64_t kBytes = kRows * kWidth;
  std::vector<uint8_t> row(kWidth);
  std::iota(row.begin(), row.end(), 1);
  auto* dst = static_cast<uint8_t*>(mmap(nullptr, kBytes + 1, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(dst, MAP_FAILED);
  CopyPlanner planner;
  planner.Add({row.data(), dst, Sizes{kRows, kWidth}, Sizes{0, 1}, Sizes{kWidth, 1}, 1});
  const cuda::TiledCopies tiled = cuda::TileCopies(planner.list(), /*between_gpus=*/false);
  fake::settings.last_blocks = 2;
  Launch([&] { cuda::Copy(tiled, TableOf(tiled.table), nullptr); });
  fake::settings.last_blocks = ~0U;
  static_assert(kBytes - 1024 > UINT32_MAX);
  for (int64_t i = kBytes - 1024; i < kBytes; ++i) ASSERT_EQ(dst[i], row[i % kWidth]) << i;
  EXPECT_EQ(dst[kBytes - 4096] | dst[kBytes], 0);
  munmap(dst, kBytes + 1);
}

TEST_F(CudaKernels, SumsEveryTypeAlignedOrNot) {
  for (const SumType type : kSumTypes) {
    for (const int64_t inputs : {1, 2, 9}) {
      for (const int64_t size : {1, 15, 16, 257, 4096, 4111}) {
        for (const int64_t shift : {0, 1}) ExpectSums({random_, type, inputs, size, shift});
      }
    }
  }
}

TEST_F(CudaKernels, SumsWithEveryFormOfTable) {
  for (const int64_t inputs : {64, 65, 500, 501, 1024, 1025, 2048, 2049}) {
    ExpectSums({random_, SumType::kFloat, inputs, 21});
  }
  EXPECT_EQ(forms_.size(), 5);
}

TEST_F(CudaKernels, AddsSpecialValuesToEvery16BitFloat) {
  for (const SumType type : {SumType::kHalf, SumType::kBfloat16}) {
    for (const uint16_t addend : SpecialBits(type)) ExpectSums({type, addend});
  }
}

TEST(Divisor, AgreesWithDivision) {
  Random random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int round = 0; round < 20'000; ++round) {
    const int64_t divisor = Draw(random, 1, int64_t{1} << Draw(random, 0, 30));
    const int64_t multiple = Draw(random, 1, INT32_MAX / divisor) * divisor;
    for (const int64_t n : {int64_t{0}, multiple - 1, multiple, int64_t{INT32_MAX}})
      ASSERT_EQ(cuda::Divisor(divisor).Divide(n), n / divisor) << n << " / " << divisor;
  }
}

TEST(TileCopies, KeepsWideLoadsBetweenARaggedHeadAndTail) {
  CopyBatch batch;
  batch.Add({{10001}, {1}, {1}, 1, 3, 3});
  const cuda::TiledCopies tiled = cuda::TileCopies(batch.planner().list(), /*between_gpus=*/false);
  ASSERT_EQ(tiled.num_copies, 3);
  EXPECT_EQ(CopiesOf(tiled)[0].size, 13);
  EXPECT_EQ(CopiesOf(tiled)[1].size, (10001 - 13) / 16 * 16);
}

}  // namespace
}  // namespace recperf::test
