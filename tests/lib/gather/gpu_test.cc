// The gather ops on GPUs. One target runs these on real ones, where there are any, and another on
// the model of fake_gpus.cc.

#include <gmock/gmock.h>
#include <torch/version.h>

#include "lib/copy/transfer.h"
#include "lib/gather/gather.h"
#include "lib/gather/gather_plan.h"
#include "lib/launch/runtime_info.h"
#include "tests/lib/gather/tensors.h"
#include "tests/support/gpu_streams.h"

namespace recperf::test {
namespace {

const at::Device kGpu0(at::kCUDA, 0);
const at::Device kGpu1(at::kCUDA, 1);

int Gpus() { return at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0; }

template <int kNeeded>
class WithGpus : public testing::Test {
  void SetUp() override {
    if (!at::detail::getCUDAHooks().isBuilt()) GTEST_SKIP() << "needs --config=cuda and a GPU";
    if (TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 11) GTEST_SKIP() << "needs libtorch 2.11";
    if (Gpus() < kNeeded) GTEST_SKIP() << "needs " << kNeeded << " GPU(s), but sees " << Gpus();
  }
};
using OneGpu = WithGpus<1>;
using TwoGpus = WithGpus<2>;

// The source is written late and dropped early, and the destination is in use when the copy starts.
void ExpectStreamOrder(at::Device from, at::Device to,
                       const std::function<void(const at::Tensor&, const at::Tensor&)>& copy) {
  const c10::StreamGuard source_stream(NewStream(from));
  const c10::StreamGuard target_stream(NewStream(to));
  const at::Tensor values = Iota({30, 40});
  const at::Tensor ones = at::ones({40, 30}).to(to);
  const at::Tensor produced = values.to(from);
  // The first round loads the kernels and fills the allocators' caches, which may wait for a GPU.
  for (const std::optional<at::Device> stalled : {std::optional<at::Device>(), {from}, {to}}) {
    at::Tensor input = at::zeros({30, 40}).to(from);
    const at::Tensor output = at::zeros({40, 30}).to(to);
    const at::Tensor earlier = at::zeros({40, 30}).to(to);
    if (stalled) Stall(*stalled);
    input.copy_(produced);
    earlier.copy_(output.copy_(ones));
    copy(output, input.t());
    input.reset();
    EXPECT_TRUE(Same(output, values.t()));
    EXPECT_TRUE(Same(earlier, at::ones({40, 30})));
  }
}

void CopyOut(const at::Tensor& output, const at::Tensor& input) { AllToOneOut(output, input); }

void CopyViaHost(const at::Tensor& output, const at::Tensor& input) {
  Leg leg{{PlaceOf(input.device()), PlaceOf(output.device())}};
  leg.planner.Add({input.const_data_ptr(), output.mutable_data_ptr(), input.sizes().vec(),
                   input.strides().vec(), output.strides().vec(), input.element_size()});
  RunLegs({&leg, 1}, [](int /*from*/, int /*to*/) { return false; });
}

// Were the host to wait, it would sit out the stall and find the stream idle.
void ExpectNoWait(const Tensors& inputs, at::Device target) {
  const auto work = [&] {
    AllToOne(inputs, target, Aliasing::kForceCopy);
    SumReduceToOne(inputs, target);
  };
  Stall(target);
  work();  // loads the kernels and grows the allocators, either of which may wait
  CurrentStream(target).synchronize();
  Stall(target);
  work();
  EXPECT_FALSE(CurrentStream(target).query());
  CurrentStream(target).synchronize();
}

TEST_F(OneGpu, GathersWithinIt) { ExpectRandomOps({kGpu0}, kGpu0, 10); }
TEST_F(OneGpu, GathersFromTheHost) { ExpectRandomOps({at::kCPU, kGpu0}, kGpu0, 10); }
TEST_F(OneGpu, GathersToTheHost) { ExpectRandomOps({at::kCPU, kGpu0}, at::kCPU, 10); }
TEST_F(OneGpu, KeepsToTheCurrentStream) { ExpectStreamOrder(kGpu0, kGpu0, CopyOut); }

TEST_F(OneGpu, NeverMakesTheHostWaitForAnUpload) {
  ExpectNoWait({Iota({3, 3}).t(), Iota({3, 3}).to(kGpu0)}, kGpu0);
}

TEST_F(OneGpu, HasReadAPageableInputOnReturn) {
  const at::Tensor input = Iota({1 << 19});
  Stall(kGpu0);
  const Tensors outputs = AllToOne(input, kGpu0);
  input.zero_();
  EXPECT_TRUE(Same(outputs[0], Iota({1 << 19})));
}

TEST_F(OneGpu, UploadsATableThatIsTooLongForTheLaunch) {
  const Tensors inputs(4100, Iota({2, 2}).to(kGpu0));
  const int64_t before = LaunchCount();
  const at::Tensor merged = MergePooledEmbeddings(inputs, 2, kGpu0);
  const at::Tensor sum = SumReduceToOne(inputs, kGpu0);
  EXPECT_EQ(LaunchCount() - before, 2);
  EXPECT_TRUE(Same(merged, Iota({2, 2}).repeat({1, 4100})));
  EXPECT_TRUE(Same(sum, Iota({2, 2}) * 4100));
}

TEST_F(OneGpu, APlanUploadsItsTableOnceForEachStream) {
  const at::Tensor block = Iota({100, 2, 2}).to(kGpu0);
  const at::Tensor output = at::zeros({2, 200}).to(kGpu0);
  const GatherPlan plan = GatherPlan::MergePooledEmbeddings(output, block.unbind());
  for (const c10::Stream stream : {CurrentStream(kGpu0), NewStream(kGpu0)}) {
    const c10::StreamGuard guard(stream);
    for (const int launches : {2, 1, 1}) {
      output.zero_();
      const int64_t before = LaunchCount();
      plan.Run();
      EXPECT_EQ(LaunchCount() - before, launches);
      EXPECT_TRUE(Same(output, at::cat(Iota({100, 2, 2}).unbind(), 1)));
    }
  }
}

TEST_F(OneGpu, AGraphCapturesCopiesAndSumsOfAnyNumberOfTensors) {
  for (const int64_t count : {3, 100, 2100}) {
    const at::Tensor block = at::zeros({count, 2, 2}).to(kGpu0);
    const at::Tensor merged = at::zeros({2, 2 * count}).to(kGpu0);
    const at::Tensor sum = at::zeros({2, 2}).to(kGpu0);
    const auto work = [&] {
      GatherPlan::MergePooledEmbeddings(merged, block.unbind()).Run();
      SumReduceToOneOut(sum, block.unbind());
    };
    const CudaGraph graph(kGpu0, work, work);
    for (const int64_t modulus : {5, 7}) {
      const at::Tensor values = Iota({count, 2, 2}) % modulus;
      block.copy_(values);
      graph.Replay();
      EXPECT_TRUE(Same(merged, at::cat(values.unbind(), 1)));
      EXPECT_TRUE(Same(sum, values.sum(0)));
    }
  }
}

TEST_F(OneGpu, AGraphCannotCaptureATransfer) {
  const at::Tensor on_gpu = Iota({3}).to(kGpu0);
  const at::Tensor on_host = Iota({3});
  const auto refused = testing::ThrowsMessage<c10::Error>(testing::HasSubstr("a CUDA graph"));
  const CudaGraph graph(
      kGpu0, [] {},
      [&] {
        EXPECT_THAT([&] { AllToOneOut(on_gpu, on_host); }, refused);
        EXPECT_THAT([&] { AllToOneOut(on_host, on_gpu); }, refused);
      });
}

TEST_F(OneGpu, MovesLargeTensorsPinnedOrNot) {
  const at::Tensor values = Iota({9 << 18});
  const at::Tensor on_gpu = values.to(kGpu0);
  const auto pinned = [&] {
    return at::empty_like(values, at::dtype(at::kFloat).pinned_memory(true));
  };
  const Tensors moved = AllToOne({values, values, on_gpu, pinned().copy_(values), values}, kGpu0,
                                 Aliasing::kForceCopy);
  Tensors outputs{pinned()};
  while (outputs.size() < moved.size()) outputs.push_back(at::empty_like(values));
  const int64_t before = LaunchCount();
  AllToOneOut(outputs, moved);
  EXPECT_EQ(LaunchCount() - before, 4) << "two legs, each packed and unpacked";
  for (const at::Tensor& output : outputs) EXPECT_TRUE(Same(output, values));
}

TEST_F(OneGpu, G12MergesAHostInput) {
  const Tensors inputs{at::ones({1, 1}).to(kGpu0), at::full({1, 1}, 2.0F)};
  EXPECT_TRUE(Same(MergePooledEmbeddings(inputs, 1, kGpu0), Iota({1, 2}) + 1));
}

TEST_F(TwoGpus, GathersFromEveryDevice) {
  std::vector<at::Device> sources{at::kCPU};
  for (int gpu = 0; gpu < Gpus(); ++gpu) sources.push_back(DeviceAt(gpu));
  for (const at::Device target : sources) ExpectRandomOps(sources, target, 5);
}

TEST_F(TwoGpus, AliasesOnTheCurrentDeviceAndLeavesItCurrent) {
  const Tensors inputs{Iota({3}).to(kGpu0), Iota({4}).to(kGpu1)};
  const c10::DeviceGuard guard(kGpu1);
  const Tensors outputs = AllToOne(inputs, at::kCUDA);
  EXPECT_TRUE(outputs[0].device() == kGpu1 && Same(outputs[0], inputs[0]));
  EXPECT_TRUE(outputs[1].is_same(inputs[1]));
  EXPECT_EQ(c10::impl::VirtualGuardImpl(at::kCUDA).getDevice(), kGpu1);
}

TEST_F(TwoGpus, NeverMakesTheHostWait) {
  ExpectNoWait({Iota({3, 3}).to(kGpu1).t(), Iota({3, 3}).to(DeviceAt(Gpus() - 1))}, kGpu0);
}

TEST_F(TwoGpus, G1ToG4KeepEveryRankAndStride) {
  const at::Tensor x = Iota({2, 4}).to(kGpu1);
  ExpectAllToOne({Iota({0}).to(kGpu1), Iota({3}).to(kGpu1), Iota({}).to(kGpu1),
                  Iota({2, 2, 3}).to(kGpu1), x.slice(1, 0, 4, 2), x.t()},
                 kGpu0);
}

TEST_F(TwoGpus, G9StagesWithoutPeerAccess) { ExpectStreamOrder(kGpu1, kGpu0, CopyViaHost); }
TEST_F(TwoGpus, G10WaitsForWorkOnTheOutput) { ExpectStreamOrder(kGpu1, kGpu0, CopyOut); }

}  // namespace
}  // namespace recperf::test
