// What a TBE asks of the CUDA runtime, by the record that the model of fake_gpus.h keeps.

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <ranges>

#include "lib/launch/runtime_info.h"
#include "lib/tbe/dense_tbe.h"
#include "tests/kernels/fake_gpus.h"
#include "tests/lib/tbe/checks.h"
#include "tests/support/gpu_streams.h"
#include "tests/support/temp_folder.h"

namespace recperf::test {
namespace {

using fake::Call;

const at::Device kGpu(at::kCUDA, 2);

TbeConfig OnGpu(BoundsCheck check) {
  TbeConfig config = Ones(/*rows=*/1000);
  config.gpu = 2;
  config.bounds_check = check;
  return config;
}

int64_t Count(const std::vector<Call>& calls, Call::Kind kind) {
  return std::ranges::count(calls, kind, &Call::kind);
}

struct Inputs {
  explicit Inputs(int64_t ids)
      : indices((at::arange(ids) % 1000).to(kGpu)),
        offsets(Ids({0, ids / 2, ids}).to(kGpu)),
        weights(at::ones({ids}).to(kGpu)) {}

  std::vector<Call> CallsOfStep(Tbe& tbe) const {
    return fake::CallsOf([&] {
      tbe.Prefetch(indices, offsets);
      tbe.Forward(indices, offsets, weights);
      tbe.Backward(gradient);
    });
  }

  at::Tensor indices;
  at::Tensor offsets;
  at::Tensor weights;
  at::Tensor gradient = at::ones({2, 4}).to(kGpu);
};

TEST(TbeCalls, OnlyTheModesThatThrowAtOnceWaitAndNoneCopiesToTheHost) {
  using enum BoundsCheck;
  const Inputs inputs(50);
  for (const BoundsCheck check : {kDeferred, kWarning, kIgnore, kFatal, kNone}) {
    DenseTbe tbe(OnGpu(check));
    for (int step = 0; step < 2; ++step) {
      const std::vector<Call> calls = inputs.CallsOfStep(tbe);
      EXPECT_EQ(Count(calls, Call::kSynchronize), check == kFatal || check == kNone ? 1 : 0);
      EXPECT_EQ(Count(calls, Call::kCopyToHost) + Count(calls, Call::kCopy), 0);
    }
    EXPECT_EQ(Count(fake::CallsOf([&] { tbe.set_learning_rate(1); }), Call::kSynchronize), 0);
  }
}

TEST(TbeCalls, ADeferredStepThroughAutogradDoesNotWaitEither) {
  const Inputs inputs(50);
  DenseTbe tbe(OnGpu(BoundsCheck::kDeferred));
  const at::Tensor weights = inputs.weights.clone().requires_grad_();
  const std::vector<Call> calls = fake::CallsOf(
      [&] { tbe.Lookup(inputs.indices, inputs.offsets, weights).backward(inputs.gradient); });
  EXPECT_EQ(Count(calls, Call::kSynchronize) + Count(calls, Call::kCopyToHost), 0);
  EXPECT_TRUE(weights.grad().cpu().equal(at::full({50}, 4.0)));
}

TEST(TbeCalls, TheLaunchCountIsWhatIsQueued) {
  // The second sort takes several blocks, and two passes for its keys of 10 bits.
  for (const auto& [ids, operations] : {std::pair{50, 7}, {6000, 14}}) {
    const Inputs inputs(ids);
    DenseTbe tbe(OnGpu(BoundsCheck::kDeferred));
    // Only the first step uploads the features.
    for (const int expected : {operations + 1, operations}) {
      const int64_t before = LaunchCount();
      const std::vector<Call> calls = inputs.CallsOfStep(tbe);
      EXPECT_EQ(LaunchCount() - before, expected);
      EXPECT_EQ(Count(calls, Call::kLaunch) + Count(calls, Call::kFill), expected);
    }
    tbe.set_training(false);
    const auto calls = fake::CallsOf([&] { tbe.Forward(inputs.indices, inputs.offsets); });
    EXPECT_EQ(Count(calls, Call::kLaunch) + Count(calls, Call::kFill), 1);
  }
}

TEST(TbeCalls, TheSortRunsBesideTheCallersStream) {
  const Inputs inputs(50);
  DenseTbe tbe(OnGpu(BoundsCheck::kDeferred));
  const c10::StreamGuard guard(NewStream(kGpu));
  inputs.CallsOfStep(tbe);
  std::vector<std::string> order;
  for (const Call& call : inputs.CallsOfStep(tbe)) {
    if (call.kind == Call::kSetGpu) continue;
    std::string& text = order.emplace_back(call.queue == &fake::CurrentQueue(2) ? "own " : "side ");
    text += call.kind == Call::kRecord ? "record" : call.kind == Call::kWait ? "wait" : "list";
    for (const char* kernel : {"Lookup", "Sort", "Update"}) {
      if (call.kernel.find(kernel) != std::string::npos)
        text.replace(text.find(' ') + 1, 9, kernel);
    }
  }
  EXPECT_THAT(order, testing::ElementsAre("own record", "own Lookup", "side wait", "side list",
                                          "side list", "side record", "own wait", "side Sort",
                                          "side list", "side record", "own record", "own wait",
                                          "own Update", "own Update", "own record"));
}

TEST(TbeCalls, TheCachesThreadNeverTouchesAnotherGpu) {
  const TempFolder folder;
  const std::vector<Call> calls = fake::CallsOf([&] {
    SsdTbe tbe(OnGpu(BoundsCheck::kFatal),
               {.store = {.directory = folder.path()}, .cache_rows = 8});
    for (int64_t step = 0; step < 4; ++step) Train(tbe, at::arange(8) + 8 * step);
  });
  int64_t launches = 0;
  for (const Call& call : calls) {
    if (call.thread == std::this_thread::get_id()) continue;
    EXPECT_EQ(call.gpu, 2) << "in a call of kind " << call.kind;
    launches += call.kind == Call::kLaunch ? 1 : 0;
  }
  EXPECT_EQ(launches, 4 + 3) << "a fill for each step, and an eviction for all but the first";
}

}  // namespace
}  // namespace recperf::test
