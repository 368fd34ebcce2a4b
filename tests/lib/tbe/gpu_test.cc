// Both TBEs on a GPU. One target runs these on a real one, where there is any, and another on the
// model of fake_gpus.cc.

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/tbe/dense_tbe.h"
#include "tests/lib/tbe/checks.h"
#include "tests/support/gpu_streams.h"
#include "tests/support/temp_folder.h"

namespace recperf {
namespace {

using test::CudaGraph;
using test::NewStream;
using test::Stall;
using testing::HasSubstr;
using testing::ThrowsMessage;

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

  static TbeConfig Deferred(TbeConfig config) {
    config.bounds_check = BoundsCheck::kDeferred;
    return OnGpu(std::move(config));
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
      ExpectStepLikeAten(tbe, batch, step == 1 ? at::kCPU : tbe.device());
    }
  }
}

// Too many ids for CUB's sort in one block, and runs on both sides of every chunk boundary.
TEST_F(TbeOnGpu, TrainsOnHotRowsLikeAutograd) {
  at::Generator(at::globalContext().defaultGenerator(at::kCPU)).set_current_seed(1);
  const at::Tensor hot = at::repeat_interleave(Ids({31, 32, 33, 63, 64, 65, 4095, 4096, 4161}));
  at::Tensor ids = at::cat({hot, at::randint(9, 70'000, {1000}, at::kLong)});
  ids = ids.index_select(0, at::randperm(ids.numel()));
  for (const auto& [dim, kind] : {std::pair{128, OptimizerKind::kRowwiseAdagrad},
                                  {8, OptimizerKind::kAdam},
                                  {33, OptimizerKind::kSgd}}) {
    SCOPED_TRACE(dim);
    DenseTbe tbe(OnGpu({.tables = {{70'000, dim}}, .optimizer = {0.01F, 0.1F, kind}}));
    const at::Tensor offsets = at::arange(0, ids.numel() + 1, 20);
    ExpectStepLikeAten(tbe, {ids, offsets, {}, at::randn({offsets.numel() - 1, dim})},
                       tbe.device());
  }
}

TEST_F(TbeOnGpu, TreatsBadIdsAndOffsetsAsTheCpuDoes) {
  using enum BoundsCheck;
  for (uint64_t seed = 0; seed < 32 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomModel model(seed, kMostBags);
    TbeConfig config = model.config();
    config.bounds_check = std::array{kFatal, kWarning, kIgnore, kDeferred}[seed % 4];
    const RandomBatch batch = model.NextBatch();
    const bool of_ids = seed / 4 % 2 == 0 && batch.indices.numel() > 0;
    const at::Tensor& spoiled = of_ids ? batch.indices : batch.offsets;
    spoiled[model.Below(spoiled.numel())] = model.Below(2) == 0 ? -2 : 1'000'000;
    DenseTbe on_cpu(config);
    DenseTbe on_gpu(OnGpu(config));
    std::vector<at::Tensor> outputs;
    std::vector<std::string> errors;
    for (DenseTbe* tbe : {&on_cpu, &on_gpu}) {
      const RandomBatch moved = batch.To(tbe->device());
      try {
        outputs.push_back(
            tbe->Forward(moved.indices, moved.offsets, moved.sample_weights, moved.options));
        tbe->Backward(batch.grad_output.contiguous());
      } catch (const c10::Error& error) {
        errors.emplace_back(error.msg());
      }
    }
    EXPECT_EQ(on_gpu.steps(), on_cpu.steps());
    for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
      EXPECT_TRUE(Close(on_gpu.table(t), on_cpu.table(t).to(at::kDouble)));
      EXPECT_TRUE(on_gpu.StoredIds(t).equal(on_cpu.StoredIds(t)));
    }
    if (config.bounds_check == kFatal) {
      ASSERT_EQ(errors.size(), 2);
      EXPECT_EQ(errors[1], errors[0]);
    } else if (config.bounds_check != kDeferred || of_ids) {
      ASSERT_EQ(outputs.size(), 2);
      EXPECT_TRUE(Close(outputs[1], outputs[0].to(at::kDouble)));
      EXPECT_EQ(on_gpu.bad_inputs(), on_cpu.bad_inputs());
    }
  }
}

TEST_F(TbeOnGpu, ADeferredFaultIsThrownOnceByALaterLookup) {
  DenseTbe tbe(Deferred(Ones()));
  const auto train = [&](int64_t id) {
    tbe.Forward(Ids({1, id}).to(tbe.device()), Ids({0, 2}).to(tbe.device()));
    tbe.Backward(at::ones({1, 4}));
    CurrentStream(tbe.device()).synchronize();
  };
  for (const int64_t bad : {100, -5}) {
    train(bad);
    EXPECT_THAT([&] { train(2); }, ThrowsMessage<c10::IndexError>(HasSubstr(c10::str("id ", bad))));
    train(2);
  }
  tbe.HoldGradients(true);
  train(100);
  EXPECT_TRUE(tbe.ApplyGradients());
  EXPECT_EQ(tbe.steps(), 2);
  EXPECT_EQ(tbe.bad_inputs(), 3);
  EXPECT_TRUE(tbe.OptimizerState(0, Ids({0, 1, 2})).equal(at::tensor({0.0F, 2.0F, 2.0F})));
}

TEST_F(TbeOnGpu, ACapturedStepTakesNewIdsRatesAndStepsAtEachReplay) {
  TbeConfig config =
      Deferred({.tables = {{50, 8}, {50, 5, "", Pooling::kMean, Precision::kFloat16}},
                .optimizer = {.kind = OptimizerKind::kAdam}});
  for (const bool warm : {true, false}) {
    DenseTbe eager(config);
    DenseTbe captured(config);
    const at::Device gpu = eager.device();
    const at::Tensor ids = at::zeros({12}, at::kInt).to(gpu);
    const at::Tensor offsets = at::arange(0, 13, 3).to(gpu);
    const at::Tensor gradient = at::randn({2, 13}).to(gpu);
    at::Tensor output;
    const auto step = [&](Tbe& tbe) {
      at::Tensor pooled = tbe.Forward(ids, offsets);
      tbe.Backward(gradient);
      return pooled;
    };
    // Without a first step of its own, the upload of its features is captured too.
    const CudaGraph graph(
        gpu, [&] { step(warm ? captured : *std::make_unique<DenseTbe>(config)); },
        [&] { output = step(captured); });
    if (warm) step(eager);
    for (int64_t replay = 0; replay < 4; ++replay) {
      ids.copy_(at::randint(50, {12}, at::kInt));
      for (Tbe* tbe : {&eager, &captured})
        tbe->set_learning_rate(0.1F * static_cast<float>(replay + 1));
      graph.Replay();
      EXPECT_TRUE(SameBits(output, step(eager)));
      // Another shape of batch must not free what the graph reads.
      for (Tbe* tbe : {&eager, &captured}) tbe->Forward(ids.slice(0, 0, 6), offsets.slice(0, 0, 3));
    }
    ExpectSameRows(captured, eager);
    EXPECT_TRUE(captured.StoredIds(0).equal(eager.StoredIds(0)));
  }
}

TEST_F(TbeOnGpu, WhatCannotBeCapturedThrowsAndChangesNothing) {
  const TempFolder folder;
  TbeConfig expiring = Deferred(Ones());
  expiring.tables[0].expire_after_steps = 5;
  DenseTbe tbe(Deferred(Ones()));
  DenseTbe fatal(OnGpu(Ones()));
  DenseTbe with_expiry(expiring);
  SsdTbe on_ssd(Deferred(Ones()), {.store = {.directory = folder.path()}, .cache_rows = 8});
  const at::Tensor ids = Ids({1}).to(tbe.device());
  const at::Tensor offsets = Ids({0, 1}).to(tbe.device());
  const at::Tensor gradient = at::ones({1, 4}).to(tbe.device());
  const std::function<void()> calls[] = {[&] { tbe.Backward(gradient); },
                                         [&] { fatal.Forward(ids, offsets); },
                                         [&] { with_expiry.Forward(ids, offsets); },
                                         [&] { on_ssd.Forward(ids, offsets); },
                                         [&] { on_ssd.Prefetch(ids, offsets); },
                                         [&] { on_ssd.Flush(); },
                                         [&] { tbe.Forward(Ids({1}), offsets); },
                                         [&] { tbe.Forward(ids, Ids({0, 1})); },
                                         [&] { tbe.Weights(0, Ids({1})); },
                                         [&] { tbe.set_learning_rate(9); },
                                         [&] { tbe.set_steps(9); },
                                         [&] { tbe.bad_inputs(); }};
  const CudaGraph graph(
      tbe.device(), [&] { tbe.Forward(ids, offsets); },
      [&] {
        for (const auto& call : calls)
          EXPECT_THAT(call, ThrowsMessage<c10::Error>(HasSubstr("a CUDA graph"))) << &call - calls;
      });
  tbe.Backward(gradient);
  EXPECT_EQ(tbe.steps(), 1);
  EXPECT_TRUE(tbe.Weights(0, Ids({1})).equal(at::full({1, 4}, 0.5)));
}

// Each stream is held up in turn, and the ids are overwritten as soon as the lookup has returned.
TEST_F(TbeOnGpu, KeepsItsOwnOrderOnAnyStreams) {
  DenseTbe tbe(Deferred(Ones()));
  const at::Device gpu = tbe.device();
  const at::Tensor offsets = Ids({0, 2}).to(gpu);
  const at::Tensor gradient = at::ones({1, 4}).to(gpu);
  const c10::Stream streams[] = {NewStream(gpu), NewStream(gpu), NewStream(gpu)};
  for (int step = 0; step < 3; ++step) {
    {
      const c10::StreamGuard guard(streams[step]);
      const at::Tensor ids = Ids({1, 2}).to(gpu);
      Stall(gpu);
      if (step == 1) tbe.Forward(ids, offsets);  // it gets no backward pass
      tbe.Forward(ids, offsets);
      ids.zero_();
    }
    const c10::StreamGuard guard(streams[(step + 2) % 3]);
    tbe.Backward(gradient);
  }
  EXPECT_TRUE(tbe.OptimizerState(0, Ids({0, 1, 2})).equal(at::tensor({0.0F, 3.0F, 3.0F})));
}

TEST_F(TbeOnGpu, BackwardJoinsTheStreamOfTheUpdate) {
  DenseTbe tbe(Deferred(Ones()));
  const at::Device gpu = tbe.device();
  const at::Tensor table = tbe.table(0);
  const at::Tensor gradient = at::ones({1, 4}).to(gpu);
  at::Tensor output;
  {
    const c10::StreamGuard guard(NewStream(gpu));
    output = tbe.Lookup(Ids({1}).to(gpu), Ids({0, 1}).to(gpu));
    Stall(gpu);
  }
  output.backward(gradient);
  EXPECT_TRUE(table[1].cpu().equal(at::full({4}, 0.5)));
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
  const c10::StreamGuard guard(NewStream(tbe.device()));
  const at::Tensor gradient = at::ones({1, 4}).to(tbe.device());
  for (int64_t step = 0; step < 20; ++step) {
    tbe.Forward(at::arange(8) + step % 5 * 8, Ids({0, 8}));
    tbe.Backward(gradient);
  }
  EXPECT_TRUE(tbe.OptimizerState(0, at::arange(40)).equal(at::full({40}, 4.0)));
}

// TorchRec's usual way.
TEST_F(TbeOnGpu, APrefetchOnAnotherStreamWaitsForTheUpdateToo) {
  const TempFolder folder;
  SsdTbe tbe(OnGpu(Ones()), {.store = {.directory = folder.path()}, .cache_rows = 8});
  const at::Tensor gradient = at::ones({1, 4}).to(tbe.device());
  const c10::Stream other = NewStream(tbe.device());
  for (int64_t step = 0; step < 4; ++step) {
    tbe.Forward(at::arange(8) + step % 2 * 8, Ids({0, 8}));
    Stall(tbe.device());
    tbe.Backward(gradient);
    const c10::StreamGuard guard(other);
    step < 3 ? tbe.Prefetch(at::arange(8) + (step + 1) % 2 * 8, Ids({0, 8})) : tbe.Flush();
  }
  EXPECT_TRUE(tbe.OptimizerState(0, at::arange(16)).equal(at::full({16}, 2.0)));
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
