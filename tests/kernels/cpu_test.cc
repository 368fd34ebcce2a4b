#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <string>

#include "kernels/cpu/checksums.h"
#include "kernels/cpu/copy.h"
#include "kernels/cpu/embedding_update.h"
#include "kernels/cpu/simd.h"
#include "kernels/cpu/sum.h"
#include "kernels/row_rules.h"
#include "lib/core/checksum.h"
#include "tests/kernels/copy_cases.h"
#include "tests/kernels/sum_cases.h"

namespace recperf::test {
namespace {

namespace cpu = kernels::cpu;

class CpuKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    cpu::ForceSimdTarget(GetParam());
    ASSERT_EQ(cpu::SimdTarget(), GetParam());
  }
  void TearDown() override { cpu::ForceSimdTarget(""); }

  // In both store modes: whole, then in random pieces, each of which must write only its own bytes.
  void ExpectCopies(CopyBatch& batch) {
    const kernels::CopyList list = batch.planner().list();
    const int64_t bytes = batch.planner().bytes();
    for (const cpu::StoreMode mode :
         {cpu::StoreMode::kCached, cpu::StoreMode::kStreaming, cpu::StoreMode::kStreamingInOrder}) {
      cpu::Copy(list, mode, 0, bytes);
      ASSERT_TRUE(batch.Arrived());
      Sizes cuts{0, Draw(random_, 0, bytes), Draw(random_, 0, bytes), bytes};
      std::ranges::sort(cuts);
      int64_t written = 0;
      for (const int piece : {1, 0, 2}) {
        cpu::Copy(list, mode, cuts[piece], cuts[piece + 1]);
        written += cuts[piece + 1] - cuts[piece];
        ASSERT_EQ(batch.BytesWritten(), written);
      }
      ASSERT_TRUE(batch.Arrived()) << "cut at " << cuts[1] << " and " << cuts[2];
    }
  }

  void ExpectCopies(const CopyCase& copy) {
    CopyBatch batch;
    batch.Add(copy);
    ExpectCopies(batch);
  }

  Random random_{1};  // NOLINT(bugprone-random-generator-seed): repeatable
};

TEST_P(CpuKernels, ChecksumsAreThoseOfBoost) {
  std::vector<std::byte> noise(1000);
  std::ranges::generate(noise, [this] { return static_cast<std::byte>(random_()); });
  for (int64_t bytes = 0; bytes < 300; ++bytes) {
    std::vector<const std::byte*> messages;
    std::vector<uint64_t> hashes;
    std::vector<uint64_t> expected;
    for (int64_t count = Draw(random_, 0, 20); count > 0; --count) {
      const std::byte* message = messages.emplace_back(&noise[Draw(random_, 0, 700)]);
      expected.push_back(internal::Checksum({message, message + bytes},
                                            hashes.emplace_back(random_() * random_())));
    }
    cpu::Checksums(messages, bytes, hashes);
    ASSERT_EQ(hashes, expected) << bytes;
  }
}

// Rows of zeros, each in its own bag, under SGD at a rate of 1: they become minus their gradients.
// Some are used twice, so that each path of the kernel has rows.
template <Precision kTo>
void ExpectRoundsAsTheRule(Random& random, int64_t dim, float keep) {
  constexpr int64_t kRows = 200;
  constexpr int64_t kBags = kRows + 40;
  std::vector<uint16_t> weights(kRows * dim);
  std::vector<float> gradients(kBags * dim);
  std::generate_n(gradients.begin(), kRows * dim, [&] {
    return std::ldexp(static_cast<float>(2 * Draw(random, -500'000, 500'000) + 1),
                      static_cast<int>(Draw(random, -48, -6)));
  });
  std::vector<int64_t> offsets(kBags + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  std::vector<int64_t> ids(kBags);
  for (int64_t i = 0; i < kBags; ++i) ids[i] = i % kRows;
  const kernels::Bags bags{offsets.data(), kBags, ids.data(), ids.data(), nullptr, kBags};
  const kernels::Feature feature{
      .table = {.weights = {reinterpret_cast<std::byte*>(weights.data()), 2 * dim, kTo},
                .rows = kRows,
                .dim = dim},
      .table_index = 3,
      .end_bag = kBags,
      .out_stride = dim};
  const kernels::Optimizer sgd{.kind = OptimizerKind::kSgd,
                               .learning_rate = 1,
                               .keep = keep,
                               .stochastic_rounding = true,
                               .seed = 5,
                               .step = 7};
  const cpu::TableUses table =
      cpu::GroupByRow(bags, std::array{&feature}, gradients.data(), INFINITY, nullptr);
  cpu::Update(bags, feature, table, sgd, 0, kBags);
  for (int64_t i = 0; i < kRows * dim; ++i) {
    const uint32_t noise = kernels::ColumnHash(kernels::RoundingKey(sgd, 3, i / dim), i % dim);
    const float stored = kTo == Precision::kBFloat16
                             ? kernels::FloatOf(uint32_t{weights[i]} << 16)
                             : static_cast<float>(std::bit_cast<_Float16>(weights[i]));
    ASSERT_EQ(stored, kernels::RoundAtRandom<kTo>(-gradients[i], noise)) << i << " of " << dim;
  }
}

TEST_P(CpuKernels, StochasticRoundingIsThatOfTheRule) {
  for (const int64_t dim : {3, 16, 75}) {
    for (const float keep : {1.0F, 0.5F}) {
      ExpectRoundsAsTheRule<Precision::kFloat16>(random_, dim, keep);
      ExpectRoundsAsTheRule<Precision::kBFloat16>(random_, dim, keep);
    }
  }
}

TEST_P(CpuKernels, CopiesRandomBatches) {
  for (int round = 0; round < 400 && !HasFailure(); ++round) {
    CopyBatch batch(random_, Draw(random_, 0, 6));
    ExpectCopies(batch);
  }
}

TEST_P(CpuKernels, CopiesRunsOfEveryLengthClass) {
  Sizes lengths{511, 512, 513, 575, 4095, 4096, 4097, 16383, 16384, 16447, 36871, 100000};
  for (int64_t bytes = 1; bytes <= 200; ++bytes) lengths.push_back(bytes);
  for (const int64_t bytes : lengths) {
    for (const int64_t rows : {1, 6}) {
      ExpectCopies({{rows, bytes}, {bytes + 3, 1}, {bytes + 5, 1}, 1, 3, Draw(random_, 0, 63)});
    }
  }
}

TEST_P(CpuKernels, TransposesAndBroadcastsAroundTileEdges) {
  for (const int64_t element : {1, 2, 4, 8, 16}) {
    for (const int64_t rows : {2, 15, 16, 17, 129}) {
      for (const int64_t columns : {3, 16, 33, 64, 130}) {
        for (const Sizes& strides : {Sizes{1, rows}, {1, 0}, {0, 1}, {0, 0}, {2 * columns, 2}}) {
          ExpectCopies({{rows, columns}, strides, {columns, 1}, element});
        }
      }
    }
  }
}

TEST_P(CpuKernels, CopiesColumnBlocksOfOneHeight) {
  for (const int64_t height : {2, 15, 16, 17, 50}) {
    CopyBatch batch;
    for (const int64_t width : {1, 2, 4, 8, 16, 5, 127, 128, 3, 32, 200, 16, 16}) {
      batch.Add({{height, width}, {width, 1}, {300, 1}, 4});
    }
    batch.Add({{height + 1, 4}, {4, 1}, {300, 1}, 4});
    for (int round = 0; round < 10; ++round) ExpectCopies(batch);
  }
}

// Buffers start on multiples of 16, so these shifts put a quarter of the blocks on whole lines.
TEST_P(CpuKernels, CopiesColumnBlocksThatFillWholeLines) {
  CopyBatch batch;
  for (const int64_t width : {16, 32, 48, 112, 17, 128, 1008, 1024, 64}) {
    for (const int64_t shift : {0, 16, 32, 48, 0, 16, 32, 48})
      batch.Add({{19, width}, {width, 1}, {1040, 1}, 4, 4, shift});
  }
  ExpectCopies(batch);
}

TEST_P(CpuKernels, CopiesTallWideBlocksFromDenseAndPaddedSources) {
  for (const int64_t padding : {0, 3}) {
    CopyBatch batch;
    for (const int64_t shift : {0, 4, 16, 32, 48})
      batch.Add({{131, 1030}, {1030 + padding, 1}, {1100, 1}, 4, 4, shift});
    ExpectCopies(batch);
  }
}

TEST_P(CpuKernels, CopiesASmallBatchCutAtEveryByte) {
  CopyBatch batch;
  batch.Add({{5, 6}, {1, 5}, {6, 1}, 4});
  batch.Add({{7}, {1}, {1}, 2});
  batch.Add({{3, 3}, {3, 1}, {8, 1}, 4});
  batch.Add({{3, 2}, {2, 1}, {8, 1}, 4});
  batch.Add({{2, 3, 2, 3}, {1, 0, 2, 4}, {24, 8, 4, 1}, 8});
  const int64_t bytes = batch.planner().bytes();
  for (int64_t cut = 0; cut <= bytes; ++cut) {
    cpu::Copy(batch.planner().list(), cpu::StoreMode::kCached, cut, bytes);
    ASSERT_EQ(batch.BytesWritten(), bytes - cut);
    cpu::Copy(batch.planner().list(), cpu::StoreMode::kCached, 0, cut);
    ASSERT_TRUE(batch.Arrived()) << "cut at " << cut;
  }
}

TEST_P(CpuKernels, SumsInListOrderWhereverTheRangeIsCut) {
  for (const SumType type : kSumTypes) {
    for (const int64_t inputs : {1, 2, 7, 8, 9, 17}) {
      for (const int64_t size : {0, 1, 7, 64, 131, 17001}) {
        SumCase sum(random_, type, inputs, size, Draw(random_, 0, 3));
        const int64_t cut = Draw(random_, 0, size);
        cpu::Sum(sum.args(), cut, size);
        cpu::Sum(sum.args(), 0, cut);
        ASSERT_TRUE(sum.Arrived()) << "cut at " << cut;
        cpu::Sum(sum.args(), 0, size);
        ASSERT_TRUE(sum.Arrived());
      }
    }
  }
}

TEST_P(CpuKernels, AddsSpecialValuesToEvery16BitFloat) {
  for (const SumType type : {SumType::kHalf, SumType::kBfloat16}) {
    for (const uint16_t addend : SpecialBits(type)) {
      SumCase sum(type, addend);
      cpu::Sum(sum.args(), 0, sum.size());
      EXPECT_TRUE(sum.Arrived()) << "adding bits " << addend;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(EveryTarget, CpuKernels, testing::ValuesIn(cpu::SupportedSimdTargets()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace recperf::test
