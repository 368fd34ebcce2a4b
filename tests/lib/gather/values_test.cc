// What the gather ops compute, on the CPU. G1 to G12 are cases that FBGEMM gets or got wrong; those
// that need a GPU are in gpu_test.cc.

#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <array>

#include "lib/gather/gather.h"
#include "lib/gather/gather_plan.h"
#include "lib/launch/runtime_info.h"
#include "tests/lib/gather/tensors.h"

namespace recperf::test {
namespace {

constexpr Layout kLayouts[] = {Layout::kContiguous, Layout::kPermuted, Layout::kSliced,
                               Layout::kExpanded};

Tensors InEveryLayout(const Sizes& sizes, at::ScalarType dtype) {
  Tensors tensors;
  for (const Layout layout : kLayouts) tensors.push_back(RandomTensor(sizes, dtype, layout));
  return tensors;
}

at::Tensor Copied(const at::Tensor& input) {
  return AllToOne(input, at::kCPU, Aliasing::kForceCopy)[0];
}

at::Tensor Matrix(int64_t rows, const std::vector<float>& values) {
  return at::tensor(values).view({rows, -1});
}

// Zeroed bytes whose pages do not exist until they are touched.
at::Tensor Untouched(int64_t bytes, int advice) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  TORCH_CHECK(memory != MAP_FAILED);
  madvise(memory, bytes, advice);
  return at::from_blob(memory, {bytes}, [bytes](void* data) { munmap(data, bytes); }, at::kByte);
}

class Gather : public testing::Test {
  void SetUp() override { at::manual_seed(1); }
};

TEST_F(Gather, MatchesAtenOnRandomInputs) { ExpectRandomOps({at::kCPU}, at::kCPU, 150); }

TEST_F(Gather, TakesEveryRankInEveryLayout) {
  Tensors mixed;
  for (Sizes sizes; sizes.size() <= 8; sizes.push_back(sizes.size() % 2 == 0 ? 2 : 3)) {
    const Tensors inputs = InEveryLayout(sizes, at::kFloat);
    mixed.insert(mixed.end(), inputs.begin(), inputs.end());
    ExpectSum(inputs);
    if (sizes.size() < 2) continue;
    for (const at::Tensor& input : inputs) ExpectPermute(input, {0, 1, 3}, {1, 0});
  }
  ExpectAllToOne(mixed);
}

TEST_F(Gather, TakesEveryDtype) {
  for (const at::ScalarType dtype : {at::kBool,
                                     at::kByte,
                                     at::kChar,
                                     at::kShort,
                                     at::kUInt16,
                                     at::kInt,
                                     at::kUInt32,
                                     at::kLong,
                                     at::kUInt64,
                                     at::kHalf,
                                     at::kBFloat16,
                                     at::kFloat,
                                     at::kDouble,
                                     at::kComplexHalf,
                                     at::kComplexFloat,
                                     at::kComplexDouble,
                                     at::kFloat8_e5m2,
                                     at::kFloat8_e4m3fn,
                                     at::kFloat8_e5m2fnuz,
                                     at::kFloat8_e4m3fnuz,
                                     at::kFloat8_e8m0fnu}) {
    SCOPED_TRACE(c10::toString(dtype));
    const Tensors inputs = InEveryLayout({19, 21}, dtype);
    ExpectAllToOne(inputs);
    ExpectMerge(inputs, 0);
    ExpectMerge(inputs, 1);
    ExpectPermute(inputs[1], {0, 4, 4, 21}, {2, 1, 0});
    if (c10::isFloat8Type(dtype)) {
      EXPECT_REFUSED(SumReduceToOne(inputs, at::kCPU), "has no addition");
    } else {
      ExpectSum(inputs);
    }
  }
}

TEST_F(Gather, MovesDtypesThatAreOnlyBits) {
  for (const at::ScalarType dtype : {at::kBits8, at::kBits16, at::kFloat4_e2m1fn_x2}) {
    const at::Tensor bits = Iota({5, 7}, at::elementSize(dtype) == 1 ? at::kByte : at::kShort);
    EXPECT_TRUE(Same(Copied(bits.view(dtype).t()).view(bits.scalar_type()), bits.t()));
  }
}

TEST_F(Gather, TakesEmptyTensorsAndLists) {
  ExpectAllToOne({});
  ExpectAllToOne({at::empty({0}), Iota({3}), at::empty({2, 0, 3}), Iota({})});
  ExpectMerge({at::empty({0, 2}), at::empty({0, 3})}, 1);
  ExpectMerge({at::empty({0, 2}), Iota({3, 2}), at::empty({0, 2})}, 0);
  ExpectSum({at::empty({2, 0}), at::empty({2, 0})});
  ExpectPermute(at::empty({2, 0}), {0}, {});
}

TEST_F(Gather, ResolvesLazyConjugatesAndNegations) {
  Tensors inputs = InEveryLayout({4, 6}, at::kComplexFloat);
  inputs.insert(inputs.end(),
                {inputs[0].conj(), inputs[2]._neg_view(), inputs[1].conj()._neg_view()});
  ExpectAllToOne(inputs);
  ExpectMerge(inputs, 1);
  ExpectSum(inputs);
  for (const at::Tensor& input : inputs) ExpectPermute(input, {0, 2, 6}, {1, 0});

  const at::Tensor output = at::empty({4, 6}, at::kComplexFloat).conj();
  SumReduceToOneOut(output, {inputs[0], inputs[1]});
  EXPECT_TRUE(Same(output, inputs[0] + inputs[1]));
  MergePooledEmbeddingsOut(output, inputs[0].split(4, 1));
  EXPECT_TRUE(Same(output, inputs[0]));
}

TEST_F(Gather, SumsHalvesInFloat) {
  for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16}) {
    Tensors inputs(33, at::ones({3}, dtype));
    inputs[0] = at::full({3}, 2048, dtype);
    EXPECT_TRUE(Same(SumReduceToOne(inputs, at::kCPU), at::full({3}, 2080, dtype)));
  }
}

TEST_F(Gather, AliasesOnlyWhereAllowed) {
  const Tensors inputs{Iota({2, 3}).t(), Iota({5}, at::kByte), Iota({}, at::kDouble)};
  const Tensors kept = AllToOne(inputs, at::Device("cpu:0"));
  const Tensors carved = AllToOne(inputs, at::kCPU, Aliasing::kForceCopy);
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(kept[i].is_same(inputs[i]));
    EXPECT_EQ(carved[i].is_alias_of(carved[0]), i == 0);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(carved[i].const_data_ptr()) % 64, 0);
  }
  EXPECT_TRUE(at::_lazy_clone(carved[1]).equal(inputs[1]));
  EXPECT_TRUE(Same(carved[0].resize_({1000}).slice(0, 0, 6), inputs[0].flatten()));
  carved[0].zero_();
  EXPECT_TRUE(Same(carved[1], inputs[1]));
}

TEST_F(Gather, CarvesFromTheProgramsOwnAllocator) {
  struct Remembering : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
      c10::DataPtr data = c10::GetDefaultCPUAllocator()->allocate(bytes);
      last = data.get();
      return data;
    }
    void copy_data(void* to, const void* from, size_t bytes) const override {
      default_copy_data(to, from, bytes);
    }
    void* last = nullptr;
  } allocator;
  const Tensors inputs{Iota({2, 3}), Iota({5})};
  c10::SetCPUAllocator(&allocator);
  const Tensors carved = AllToOne(inputs, at::kCPU, Aliasing::kForceCopy);
  c10::SetCPUAllocator(c10::GetDefaultCPUAllocator());
  // The block's first line holds no data.
  EXPECT_EQ(carved[0].const_data_ptr(), static_cast<std::byte*>(allocator.last) + 64);
  EXPECT_TRUE(Same(carved[1], inputs[1]));
}

TEST_F(Gather, CopiesManyTensorsInOneLaunch) {
  const Tensors inputs(4096, Iota({2, 3}).t());
  const int64_t before = LaunchCount();
  const Tensors outputs = AllToOne(inputs, at::kCPU, Aliasing::kForceCopy);
  EXPECT_EQ(LaunchCount() - before, 1);
  EXPECT_TRUE(Same(at::stack(outputs), at::stack(inputs)));
}

TEST_F(Gather, PlansReadTheirInputsAfresh) {
  const Tensors inputs{at::zeros({3, 4}), at::zeros({4, 3}).t()};
  const Tensors outputs{at::empty({3, 4}), at::empty({3, 4}), at::empty({3, 8}), at::empty({3, 4})};
  const GatherPlan plans[] = {
      GatherPlan::AllToOne(outputs[0], inputs[1]), GatherPlan::SumReduceToOne(outputs[1], inputs),
      GatherPlan::MergePooledEmbeddings(outputs[2], inputs),
      GatherPlan::PermutePooledEmbs(outputs[3], inputs[0], {0, 1, 4}, {1, 0})};
  for (int round = 0; round < 2; ++round) {
    for (const at::Tensor& input : inputs) input.normal_();
    for (const GatherPlan& plan : plans) plan.Run();
    EXPECT_TRUE(Same(outputs[0], inputs[1]));
    EXPECT_TRUE(Same(outputs[1], inputs[0] + inputs[1]));
    EXPECT_TRUE(Same(outputs[2], at::cat(inputs, 1)));
    EXPECT_TRUE(Same(outputs[3], inputs[0].roll(-1, 1)));
  }
}

TEST_F(Gather, PlansKeepTheirInputsAlive) {
  const at::Tensor output = at::empty({100});
  const GatherPlan plan = GatherPlan::AllToOne(output, Iota({100}));
  const Tensors reusers{at::zeros({100}), at::zeros({100})};
  plan.Run();
  EXPECT_TRUE(Same(output, Iota({100})));
}

// The thread that first writes to a page takes its fault, so faults show who did the work.
TEST_F(Gather, SharesLargeWorkAmongThreads) {
  constexpr int kThreads = 3;
  constexpr int64_t kPages = 3000;
  const int threads_before = at::get_num_threads();
  at::set_num_threads(kThreads);
  const auto faults = [] {
    std::array<int64_t, kThreads> counts{};
    at::parallel_for(0, kThreads, 1, [&](int64_t thread, int64_t /*end*/) {
      rusage usage{};
      getrusage(RUSAGE_THREAD, &usage);
      counts[thread] = usage.ru_minflt;
    });
    return counts;
  };
  const at::Tensor input = at::randint(100, {kPages * 4096}, at::kByte);
  for (const bool sum : {false, true}) {
    const at::Tensor output = Untouched(input.numel(), MADV_NOHUGEPAGE);
    const auto before = faults();
    sum ? SumReduceToOneOut(output, {input, input}) : AllToOneOut(output, input);
    const auto after = faults();
    for (int i = 0; i < kThreads; ++i) EXPECT_GT(after[i] - before[i], kPages / kThreads / 2);
    EXPECT_TRUE(Same(output, sum ? input * 2 : input));
  }
  const Tensors inputs = InEveryLayout({701, 303}, at::kFloat);
  ExpectAllToOne(inputs);
  ExpectMerge(inputs, 1);
  ExpectSum(inputs);
  ExpectPermute(inputs[0], {0, 7, 50, 300, 303}, {2, 0, 3, 1});
  at::set_num_threads(threads_before);
}

TEST_F(Gather, TakesMoreThan2To31Elements) {
  constexpr int64_t kWidth = 1 << 16;
  constexpr int64_t kRows = (1 << 15) + 2;
  const at::Tensor output = Untouched(kRows * kWidth, MADV_HUGEPAGE).view({kRows, kWidth});
  const auto expect_rows = [&](const at::Tensor& first, const at::Tensor& last) {
    EXPECT_TRUE(Same(output[0], first) && Same(output[kRows - 3], first));
    EXPECT_TRUE(Same(output[kRows - 1], last));
  };
  const at::Tensor row = at::randint(100, {kWidth}, at::kByte);
  const at::Tensor zeros = at::zeros_like(row);
  const at::Tensor expanded = row.expand({kRows, kWidth});
  const at::Tensor dense = Untouched(kRows * kWidth, MADV_HUGEPAGE).view({kRows, kWidth});
  dense[kRows - 1].copy_(row);

  AllToOneOut(output, expanded);
  expect_rows(row, row);
  SumReduceToOneOut(output, {dense, dense});
  expect_rows(zeros, row * 2);
  PermutePooledEmbsOut(output, expanded, {0, 1000, kWidth}, {1, 0});
  expect_rows(row.roll(-1000), row.roll(-1000));
  MergePooledEmbeddingsOut(output, dense.split(kRows - 1), 0);
  expect_rows(zeros, row);
}

TEST_F(Gather, G1ToG4KeepEveryRankAndStride) {
  ExpectAllToOne({at::empty({0}), Iota({3}), Iota({}), Iota({2, 2, 3})});
  EXPECT_TRUE(Same(Copied(Iota({2, 4}).slice(1, 0, 4, 2)), Matrix(2, {0, 2, 4, 6})));
  EXPECT_TRUE(Same(Copied(Iota({2, 4}).t()), Matrix(4, {0, 4, 1, 5, 2, 6, 3, 7})));
}

TEST_F(Gather, G5KeepsTheDtypeOfEmptyInputs) {
  const at::Tensor empty = at::empty({2, 0}, at::kHalf);
  EXPECT_TRUE(Same(MergePooledEmbeddings({empty, empty}, 2, at::kCPU), empty));
}

TEST_F(Gather, G6AndG7RefuseAWrongHeightOrDtype) {
  for (const at::Device device : {at::kCPU, at::kMeta}) {
    const Tensors blocks{Iota({2, 3}).to(device), Iota({2, 1}).to(device)};
    EXPECT_REFUSED(MergePooledEmbeddings(blocks, 5, device), "dimension 0 must be 5");
    EXPECT_REFUSED(MergeOp(blocks, 5, device, 1), "dimension 0 must be 5");
    const Tensors mixed{Iota({1, 1}).to(device), Iota({1, 1}, at::kHalf).to(device)};
    EXPECT_REFUSED(MergePooledEmbeddings(mixed, 1, device), "input 1 has dtype Half");
    EXPECT_REFUSED(MergeOp(mixed, 1, device, 1), "input 1 has dtype Half");
  }
}

TEST_F(Gather, G8SumsWithoutOverwritingAnInput) {
  const at::Tensor a = Matrix(1, {1, 2});
  EXPECT_TRUE(Same(SumReduceToOne({a, Matrix(1, {10, 20})}, at::kCPU), Matrix(1, {11, 22})));
  EXPECT_TRUE(Same(a, Matrix(1, {1, 2})));
}

TEST_F(Gather, G11PermutesAnEmptyBatch) {
  ExpectPermute(at::empty({0, 6}), {0, 1, 3, 6}, {2, 0, 1});
  EXPECT_TRUE(
      Same(PermuteOp(Iota({1, 6}), {0, 1, 3, 6}, {2, 0, 1}), Matrix(1, {3, 4, 5, 0, 1, 2})));
}

}  // namespace
}  // namespace recperf::test
