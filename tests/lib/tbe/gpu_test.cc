// Both TBEs on a GPU. One target runs these on a real one, where there is any, and another on the
// model of fake_gpus.cc.

#include <ATen/ATen.h>
#include <c10/core/StreamGuard.h>
#include <gtest/gtest.h>

#include "lib/launch/cuda_stream.h"
#include "lib/tbe/dense_tbe.h"
#include "tests/lib/tbe/checks.h"
#include "tests/support/temp_folder.h"

namespace recperf {
namespace {

class TbeOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!at::detail::getCUDAHooks().isBuilt()) GTEST_SKIP() << "needs --config=cuda and a GPU";
    if (!at::hasCUDA()) GTEST_SKIP() << "needs a GPU, but sees none";
  }

  // The last one, which is not the current one if there are several.
  static TbeConfig OnGpu(TbeConfig config) {
    config.gpu = static_cast<unsigned char>(at::detail::getCUDAHooks().deviceCount()) - 1;
    return config;
  }

  static constexpr int64_t kMostBags = 16;
};

TEST_F(TbeOnGpu, TrainsLikeAutograd) {
  for (uint64_t seed = 0; seed < 15 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomModel model(seed, kMostBags);
    DenseTbe tbe(OnGpu(model.config()));
    EXPECT_TRUE(tbe.table(0).is_cuda());
    EXPECT_TRUE(SameBits(tbe.table(0), DenseTbe(model.config()).table(0)));
    for (int step = 0; step < 3; ++step) {
      RandomBatch batch = model.NextBatch();
      batch.grad_output = batch.grad_output.contiguous();
      ExpectStepLikeAten(tbe, batch);
    }
  }
}

TEST_F(TbeOnGpu, TheSsdTbeEqualsTheDenseOneBitForBit) {
  const TempFolder folder;
  for (uint64_t seed = 0; seed < 10 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomModel model(seed, kMostBags);
    ExpectSsdEqualsDense(model, OnGpu(model.config()), /*offloading=*/seed < 5,
                         folder.path() / std::to_string(seed));
  }
}

// Nothing here waits for the GPU between an update and the eviction of its rows.
TEST_F(TbeOnGpu, AnEvictionWaitsForTheUpdateOnTheCurrentStream) {
  const TempFolder folder;
  SsdTbe tbe(OnGpu(Ones()), {.store = {.directory = folder.path()}, .cache_rows = 8});
  const c10::StreamGuard guard(
      c10::impl::VirtualGuardImpl(at::kCUDA).getStreamFromGlobalPool(tbe.device()));
  const at::Tensor gradient = at::ones({1, 4}).to(tbe.device());
  for (int64_t step = 0; step < 20; ++step) {
    tbe.Forward(at::arange(8) + step % 5 * 8, Ids({0, 8}));
    tbe.Backward(gradient);
  }
  EXPECT_TRUE(tbe.OptimizerState(0, at::arange(40)).equal(at::full({40}, 4.0)));
}

TEST_F(TbeOnGpu, TakesIdsOnTheGpuAndKeepsTheLastOfEqualWrites) {
  DenseTbe tbe(OnGpu(Ones()));
  tbe.SetWeights(0, Ids({3, 5, 3, 3}), at::arange(4.0).unsqueeze(1).expand({4, 4}));
  const at::Tensor sum = tbe.Forward(Ids({3, 5}).to(tbe.device()), Ids({0, 2}).to(tbe.device()));
  EXPECT_EQ(sum.device(), tbe.device());
  EXPECT_TRUE(sum.cpu().equal(at::full({1, 4}, 4.0)));
}

}  // namespace
}  // namespace recperf
