// The CUDA embedding kernels and their launch code, run on the host, against the CPU kernels on two
// threads. The tests of lib/tbe compare both with ATen.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <numeric>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "kernels/cpu/embedding_init.h"
#include "kernels/cpu/embedding_lookup.h"
#include "kernels/cpu/embedding_update.h"
#include "kernels/cuda/embedding.h"
#include "kernels/row_rules.h"
#include "tests/kernels/fake_gpus.h"

namespace recperf::test {
namespace {

using namespace kernels;

float ElementOf(const std::byte* data, Precision precision, int64_t index) {
  if (precision == Precision::kFloat32) return reinterpret_cast<const float*>(data)[index];
  const uint16_t bits = reinterpret_cast<const uint16_t*>(data)[index];
  if (precision == Precision::kBFloat16) return FloatOf(uint32_t{bits} << 16);
  return FloatOf((uint32_t{bits} & 0x8000) << 16 | (uint32_t{bits} & 0x7FFF) << 13) * 0x1p112F;
}

struct Workload {
  int64_t most_bags = 4;
  int64_t longest_bag = 6;
  int64_t rows = 7;
  // If not empty, row r of the first table has so many uses, and these are all.
  std::vector<int64_t> uses;
  int64_t dim = 0;  // 0 for any
};

// Two features of one table around one of another. Each array is just large enough, so that a
// sanitizer sees any overrun.
class Case {
 public:
  explicit Case(uint64_t seed, Workload workload = {})
      : workload_(std::move(workload)), random_(seed) {
    const auto kind = static_cast<OptimizerKind>(seed % 5);
    optimizer = {kind,
                 0.5F,
                 0.01F,
                 0.8F,
                 0.9F,
                 1,
                 Below(2) == 0 ? 1 : 0.95F,
                 kind != OptimizerKind::kSgd && !IsAdam(kind) && Below(2) == 0 ? 0.1F : 0,
                 Below(2) == 0 ? 0 : 1.5F,
                 Below(2) == 0 ? INFINITY : 0.6F,
                 Below(3) > 0,
                 seed,
                 3};
    const Feature tables[] = {MakeTable(0), MakeTable(1)};
    const int64_t size = 1 + Below(workload_.most_bags);
    int64_t width = 0;
    for (const int table : {0, 1, 0}) {
      Feature& feature = features.emplace_back(tables[table]);
      feature.first_bag = std::ssize(offsets_) - 1;
      feature.end_bag = feature.first_bag + size;
      feature.out_offset = std::exchange(width, width + feature.table.dim);
      for (int64_t bag = 0; bag < size; ++bag) {
        for (int64_t n = Below(workload_.longest_bag + 1); n > 0 || rows_.empty(); --n)
          rows_.push_back(Below(workload_.rows + 1) - 1);
        offsets_.push_back(std::ssize(rows_));
      }
    }
    if (!workload_.uses.empty()) DealUses(size);
    for (const int64_t row : rows_) ids_.push_back(row * 1'000'003);
    if (Below(2) == 0) sample_weights_ = Floats(std::ssize(rows_));
    bags = {offsets_.data(),
            3 * size,
            rows_.data(),
            ids_.data(),
            sample_weights_.empty() ? nullptr : sample_weights_.data(),
            std::ssize(rows_)};
    for (Feature& feature : features) feature.out_stride = width;
    gradient = Floats(size * width);
  }

  // Returns the share of the 16-bit elements that differ at all.
  double ExpectSameRows(const Case& other, double tolerance) const {
    int64_t narrow = 1;
    int64_t different = 0;
    for (size_t a = 0; a < arrays_.size(); ++a) {
      const auto& [bytes, precision] = arrays_[a];
      const double step = precision == Precision::kFloat32 ? tolerance : 0x1p-7;
      for (int64_t i = 0; i < std::ssize(bytes) / BytesOf(precision); ++i) {
        const float mine = ElementOf(bytes.data(), precision, i);
        const float theirs = ElementOf(other.arrays_[a].first.data(), precision, i);
        EXPECT_NEAR(mine, theirs, tolerance + step * std::abs(theirs))
            << "array " << a << ", at " << i;
        narrow += precision != Precision::kFloat32 ? 1 : 0;
        different += precision != Precision::kFloat32 && mine != theirs ? 1 : 0;
      }
    }
    return static_cast<double>(different) / static_cast<double>(narrow + 100);
  }

  // Moves one table's rows off their alignment, and makes no other difference.
  void Misalign(int64_t table) {
    for (auto& [bytes, precision] : arrays_) {
      if (bytes.data() != features[table].table.weights.data) continue;
      shifted_.resize(4);
      shifted_.insert(shifted_.end(), bytes.begin(), bytes.end());
      unshifted_ = &bytes;
    }
    for (Feature& feature : features) {
      if (feature.table_index == table) feature.table.weights.data = &shifted_[4];
    }
  }
  void Realign() { std::copy(shifted_.begin() + 4, shifted_.end(), unshifted_->begin()); }
  bool HasBitsOf(const Case& other) const { return arrays_ == other.arrays_; }

  Optimizer optimizer{};
  std::vector<Feature> features;
  Bags bags{};
  std::vector<float> gradient;

 private:
  // Among the bags of the first and the last feature.
  void DealUses(int64_t size) {
    rows_.clear();
    for (size_t row = 0; row < workload_.uses.size(); ++row)
      rows_.insert(rows_.end(), workload_.uses[row], static_cast<int64_t>(row));
    std::ranges::shuffle(rows_, random_);
    for (int64_t bag = 0; bag <= 3 * size; ++bag) {
      const int64_t dealt = bag - std::clamp<int64_t>(bag - size, 0, size);
      offsets_[bag] = dealt * std::ssize(rows_) / (2 * size);
    }
  }

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  std::vector<float> Floats(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return values;
  }

  Field MakeField(int64_t width, Precision precision, float lowest) {
    const int64_t stride = width * BytesOf(precision);
    std::byte* data = arrays_.emplace_back(workload_.rows * stride, precision).first.data();
    for (int64_t row = 0; row < workload_.rows; ++row)
      cpu::FillFirstWeights(data + row * stride, precision, width, random_(), lowest, 1);
    return {data, stride, precision};
  }

  Feature MakeTable(int64_t index) {
    using enum OptimizerKind;
    constexpr int64_t kDims[] = {1, 4, 6, 8, 16, 24, 32, 33, 64, 128, 132, 264, 301};
    RowArray table{.rows = workload_.rows,
                   .dim = workload_.dim > 0 ? workload_.dim : kDims[Below(std::ssize(kDims))]};
    table.weights = MakeField(table.dim, static_cast<Precision>(Below(3)), -1);
    const auto state = [&] { return Below(2) == 0 ? Precision::kFloat32 : Precision::kBFloat16; };
    if (optimizer.kind == kRowwiseAdagrad || optimizer.kind == kAdagrad) {
      table.momentum1 =
          MakeField(optimizer.kind == kAdagrad ? table.dim : 1, Precision::kFloat32, 0);
    } else if (optimizer.kind != kSgd) {
      table.momentum1 = MakeField(table.dim, state(), -1);
      table.momentum2 = MakeField(optimizer.kind == kAdam ? table.dim : 1, state(), 0);
    }
    return {.table = table, .table_index = index, .mean = Below(2) == 0};
  }

  Workload workload_;
  std::mt19937_64 random_;
  std::vector<std::byte> shifted_;
  std::vector<std::byte>* unshifted_ = nullptr;
  std::deque<std::pair<std::vector<std::byte>, Precision>> arrays_;
  std::vector<int64_t> offsets_{0};
  std::vector<int64_t> rows_;
  std::vector<int64_t> ids_;
  std::vector<float> sample_weights_;
};

template <class Work>
void OnTwoThreads(int64_t size, const Work& work) {
  const std::jthread other([&] { work(size / 2, size); });
  work(0, size / 2);
}

void ExpectNear(const std::vector<float>& actual, const std::vector<float>& expected) {
  for (size_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual[i], expected[i], 2e-5 * (1 + std::abs(expected[i]))) << i;
}

// A case's launches. Each call waits for them.
class OnGpu {
 public:
  explicit OnGpu(const Case& c, int64_t claimed_rows = 0)
      : batch{{c.bags.offsets, true},
              {c.bags.rows, true},
              c.bags.ids,
              c.bags.sample_weights,
              static_cast<int32_t>(c.bags.num_bags),
              static_cast<int32_t>(c.bags.num_ids),
              /*pooled=*/true},
        case_(c),
        table_(FeaturesOf(c, claimed_rows), c.optimizer.kind) {
    fake::settings.host_is_reachable = true;
    table_.on_device = table_.on_host.data();
  }

  std::vector<float> Lookup(const cuda::Faults& faults = {}) const {
    std::vector<float> out(case_.gradient.size(), NAN);
    cuda::Lookup(batch, table_, {out.data(), Precision::kFloat32}, faults, nullptr, tuning);
    cuda::SynchronizeDevice();
    return out;
  }

  std::vector<float> WeightGradients(bool from_kept_rows) {
    const cuda::Listing listing = List();
    std::vector<float> kept(from_kept_rows ? batch.num_ids * table_.widest : 0);
    if (from_kept_rows) cuda::KeepRows(table_, listing, kept.data(), nullptr);
    std::vector<float> out(batch.num_ids, NAN);
    cuda::SampleWeightGradients(table_, listing, kept.data(), case_.gradient.data(),
                                case_.optimizer.max_gradient, out.data(), nullptr);
    cuda::SynchronizeDevice();
    return out;
  }

  // Returns how many steps it has counted.
  int64_t Update() {
    const cuda::Listing listing = List();
    cuda::ListRuns(table_, listing, nullptr);
    Progress progress{case_.optimizer.step, case_.optimizer.learning_rate};
    cuda::Update(table_, listing, case_.gradient.data(), RuleOf(case_), &progress, nullptr, tuning);
    cuda::SynchronizeDevice();
    return progress.steps - case_.optimizer.step;
  }

  static OptimizerRule RuleOf(const Case& c) {
    return {c.optimizer, (1 - c.optimizer.keep) / c.optimizer.learning_rate,
            IsAdam(c.optimizer.kind)};
  }

  cuda::Batch batch;
  cuda::Tuning tuning;

 private:
  static std::vector<cuda::GpuFeature> FeaturesOf(const Case& c, int64_t claimed_rows) {
    std::vector<cuda::GpuFeature> features;
    for (const Feature& feature : c.features) {
      features.emplace_back(feature).table.rows = std::max(feature.table.rows, claimed_rows);
    }
    return features;
  }

  cuda::Listing List() {
    block_.assign(cuda::Listing(batch, table_, nullptr).bytes, std::byte{0xDD});
    const cuda::Listing listing(batch, table_, block_.data());
    cuda::ListUses(batch, table_, listing, /*skip_if_faulty=*/true, nullptr);
    return listing;
  }

  const Case& case_;
  cuda::FeatureTable table_;
  std::vector<std::byte> block_;
};

void UpdateOnCpu(const Case& c) {
  const Optimizer optimizer = OnGpu::RuleOf(c).At({c.optimizer.step, c.optimizer.learning_rate});
  std::vector<float> scales(c.bags.num_ids);
  const Feature* f = c.features.data();
  for (const std::vector<const Feature*>& features : {std::vector{f, f + 2}, std::vector{f + 1}}) {
    const cpu::TableUses table =
        cpu::GroupByRow(c.bags, features, c.gradient.data(), optimizer.max_gradient, scales.data());
    OnTwoThreads(std::ssize(table.uses), [&](int64_t begin, int64_t end) {
      cpu::Update(c.bags, *features[0], table, optimizer, begin, end);
    });
  }
}

void ExpectSameUpdate(uint64_t seed, const Workload& workload, double tolerance = 1e-5,
                      int64_t claimed_rows = 0) {
  SCOPED_TRACE(seed);
  const Case on_cpu(seed, workload);
  UpdateOnCpu(on_cpu);
  const Case c(seed, workload);
  OnGpu gpu(c, claimed_rows);
  gpu.tuning.update_blocks_per_sm = seed % 2 == 0 ? 1 : 16;
  EXPECT_EQ(gpu.Update(), 1);
  EXPECT_LT(c.ExpectSameRows(on_cpu, tolerance), 0.02);
}

TEST(EmbeddingKernels, LookupAndWeightGradientsAgree) {
  // Bags of one id at most, usual ones, and some that outlast a warp's 32 ids twice.
  const Workload workloads[] = {{70, 1}, {9, 3}, {}, {2, 70}};
  for (uint64_t seed = 0; seed < 48 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Case c(seed, workloads[seed % 4]);
    const float limit = c.optimizer.max_gradient;
    std::vector<float> pooled(c.gradient.size(), NAN);
    std::vector<float> gradients(c.bags.num_ids);
    for (const Feature& feature : c.features) {
      OnTwoThreads(feature.end_bag - feature.first_bag, [&](int64_t begin, int64_t end) {
        cpu::Lookup(c.bags, feature, pooled.data(), begin, end);
        cpu::SampleWeightGradients(c.bags, feature, c.gradient.data(), limit, gradients.data(),
                                   begin, end);
      });
    }
    OnGpu gpu(c);
    const std::vector<float> out = gpu.Lookup();
    ExpectNear(out, pooled);
    gpu.tuning = {.rows_in_flight = 4, .short_bag_ids = seed % 3 == 0 ? 0 : 100};
    EXPECT_EQ(gpu.Lookup(), out);
    ExpectNear(gpu.WeightGradients(/*from_kept_rows=*/seed % 3 == 0), gradients);
  }
}

TEST(EmbeddingKernels, UpdatesAgreeAndRoundWithTheSameNoise) {
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) ExpectSameUpdate(seed, {});
}

// Around the first length that is hot, whole numbers of chunks, and a chunk's first doubling.
const Workload kHotRows{
    .most_bags = 40, .rows = 12, .uses = {31, 32, 33, 1, 63, 64, 65, 0, 161, 4095, 4096, 4161}};

TEST(EmbeddingKernels, UpdatesHotRowsAcrossEveryChunkBoundary) {
  for (uint64_t seed = 0; seed < 5 && !HasFailure(); ++seed) {
    Workload workload = kHotRows;
    workload.dim = std::array{128, 4, 33, 132, 16}[seed];
    ExpectSameUpdate(seed, workload, 1e-3);
  }
}

TEST(EmbeddingKernels, SortsInSeveralPassesAndByKeysOfOver32Bits) {
  const Workload many{
      .most_bags = 1, .rows = 3000, .uses = std::vector<int64_t>(3000, 2), .dim = 4};
  ExpectSameUpdate(0, many);
  ExpectSameUpdate(1, many, 1e-5, /*claimed_rows=*/int64_t{1} << 32);
  ExpectSameUpdate(2, {}, 1e-5, /*claimed_rows=*/int64_t{1} << 32);
}

// An SSD TBE's rows are aligned otherwise than a dense one's, and so may take the other kernel.
TEST(EmbeddingKernels, GiveTheSameBitsAtAnyAlignment) {
  for (uint64_t seed = 0; seed < 15 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Workload workload{.uses = {1, 5, 33, 100}, .dim = std::array{8, 40, 128}[seed % 3]};
    const Case aligned(seed, workload);
    Case shifted(seed, workload);
    shifted.Misalign(0);
    EXPECT_EQ(OnGpu(shifted).Lookup(), OnGpu(aligned).Lookup());
    OnGpu(aligned).Update();
    OnGpu(shifted).Update();
    shifted.Realign();
    EXPECT_TRUE(shifted.HasBitsOf(aligned));
  }
}

TEST(FeatureTable, TakesATableAsQuickOnlyIfAllItsGradientsAreAligned) {
  Case c(0, {.dim = 8});
  c.features[2].out_offset += 1;
  const cuda::FeatureTable table({{c.features[0]}, {c.features[1]}, {c.features[2]}},
                                 c.optimizer.kind);
  for (int f = 0; f < 3; ++f) EXPECT_EQ(table.on_host[f].quick, f == 1 ? 1 : 0);
}

TEST(EmbeddingKernels, CountWhatTheyQueue) {
  for (const int64_t uses : {1, 2000}) {
    for (const int64_t rows : {int64_t{0}, int64_t{1} << 20, int64_t{1} << 33}) {
      const Case c(0, {.uses = {uses, uses, uses}, .dim = 4});
      const int64_t before = cuda::QueuedOperations();
      const auto calls = fake::CallsOf([&] { OnGpu(c, rows).Update(); });
      EXPECT_EQ(cuda::QueuedOperations() - before,
                std::ranges::count(calls, fake::Call::kLaunch, &fake::Call::kind) +
                    std::ranges::count(calls, fake::Call::kFill, &fake::Call::kind));
    }
  }
}

// A sanitizer sees any read outside the arrays.
TEST(EmbeddingKernels, NoteBadIdsAndOffsetsAndThenChangeNothing) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (uint64_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Case c(seed);
    std::vector<int64_t> offsets(c.bags.offsets, c.bags.offsets + c.bags.num_bags + 1);
    std::vector<int64_t> rows(c.bags.rows, c.bags.rows + c.bags.num_ids);
    std::vector<int64_t>& spoiled = seed % 2 == 0 ? offsets : rows;
    const int64_t bad = std::array{int64_t{-2}, int64_t{1000}, INT64_MIN, INT64_MAX}[seed / 2 % 4];
    spoiled[random() % spoiled.size()] = bad;
    OnGpu gpu(c);
    gpu.batch.offsets.data = offsets.data();
    gpu.batch.rows.data = rows.data();
    unsigned long long count = 0;
    cuda::FirstFault first{};
    for (const float sum : gpu.Lookup({&count, &first, true, true}))
      ASSERT_TRUE(std::isfinite(sum));
    EXPECT_TRUE(count > 0 && first.seen == 1);
    EXPECT_TRUE(seed % 2 == 0 || (count == 1 && first.id == bad));
    EXPECT_EQ(gpu.WeightGradients(false), std::vector<float>(rows.size()));
    EXPECT_EQ(gpu.Update(), 0);
    EXPECT_TRUE(c.HasBitsOf(Case(seed)));
  }
}

TEST(EmbeddingKernels, MendOffsetsAcrossWarpsAndBlocks) {
  fake::settings.host_is_reachable = true;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (const int32_t bags : {0, 1, 31, 32, 33, 1023, 1024, 2100}) {
    for (const int faults : {0, 1, 5}) {
      std::vector<int32_t> offsets(bags + 1);
      std::iota(offsets.begin(), offsets.end(), 0);
      for (int i = 0; i < faults; ++i)
        offsets[random() % offsets.size()] = static_cast<int32_t>(random() % (2 * bags + 9)) - 4;
      std::vector<int32_t> expected = offsets;
      unsigned long long changed = 0;
      for (int32_t i = 0; i <= bags; ++i) {
        expected[i] = i == bags ? bags : std::clamp(offsets[i], i > 0 ? expected[i - 1] : 0, bags);
        changed += expected[i] != offsets[i] ? 1 : 0;
      }
      const cuda::Batch batch{
          .offsets = {offsets.data(), false}, .num_bags = bags, .num_ids = bags};
      std::vector<int32_t> mended(cuda::MendedOffsetsSize(batch));
      unsigned long long count = 0;
      cuda::FirstFault first{};
      cuda::MendOffsets(batch, mended.data(), {&count, &first}, nullptr);
      cuda::SynchronizeDevice();
      mended.resize(offsets.size());
      EXPECT_EQ(mended, expected);
      EXPECT_EQ(count, offsets[0] > 0 ? std::max(changed, 1ULL) : changed) << bags;
    }
  }
}

TEST(EmbeddingKernels, MoveRowsOfEveryAlignment) {
  fake::settings.host_is_reachable = true;
  for (const auto& [count, bytes] :
       {std::pair<int64_t, int64_t>{3, 2}, {4, 6}, {5, 12}, {3, 528}, {1, 1040}, {131, 16}}) {
    const int64_t stride = bytes + 16;
    std::vector<int64_t> rows(count);
    for (int64_t i = 0; i < count; ++i) rows[i] = 2 * ((i + 2) % count);
    std::vector<std::byte> array(2 * (count - 1) * stride + bytes);
    std::vector<std::byte> packed(count * bytes);
    for (size_t i = 0; i < packed.size(); ++i) packed[i] = static_cast<std::byte>(1 + i % 251);
    std::vector<std::byte> expected = array;
    for (int i = 0; i < count; ++i)
      std::copy_n(&packed[i * bytes], bytes, &expected[rows[i] * stride]);
    std::vector<std::byte> back(packed.size());
    cuda::MoveRows({array.data(), stride, rows.data(), count, packed.data(), bytes, true}, nullptr);
    cuda::MoveRows({array.data(), stride, rows.data(), count, back.data(), bytes, false}, nullptr,
                   {.mover_blocks = 1});
    cuda::SynchronizeDevice();
    EXPECT_EQ(array, expected);
    EXPECT_EQ(back, packed);
  }
}

template <Precision kTo>
void ExpectUnbiased(float value, double spacing) {
  std::set<double> results;
  double sum = 0;
  for (uint32_t noise = 0; noise < 1 << 16; ++noise)
    sum += *results.insert(RoundAtRandom<kTo>(value, noise)).first;
  EXPECT_EQ(results,
            (std::set{std::floor(value / spacing) * spacing, std::ceil(value / spacing) * spacing}))
      << value;
  EXPECT_NEAR(sum / (1 << 16), value, spacing / 8192) << value;
}

TEST(RoundAtRandom, PicksANeighbourAndIsRightOnAverage) {
  for (const float sign : {1.0F, -1.0F}) {
    for (const float value : {0.0F, 1.0F, 1.2345F, 1.99999F}) {
      ExpectUnbiased<Precision::kFloat16>(sign * value, 0x1p-10);
      ExpectUnbiased<Precision::kBFloat16>(sign * value, 0x1p-7);
    }
    for (const float subnormal : {1e-8F, 3.3e-6F, 6.1e-5F})
      ExpectUnbiased<Precision::kFloat16>(sign * subnormal, 0x1p-24);
  }
  EXPECT_EQ(RoundAtRandom<Precision::kFloat16>(-INFINITY, ~0U), -INFINITY);
  EXPECT_TRUE(std::isnan(RoundAtRandom<Precision::kBFloat16>(NAN, ~0U)));
}

}  // namespace
}  // namespace recperf::test
