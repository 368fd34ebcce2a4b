#include "lib/wrappers/local_shards_wrapper.h"

#include <torch/csrc/autograd/generated/variable_factories.h>

#include "tests/lib/wrappers/test_util.h"

namespace recperf::test {
namespace {

using testing::HasSubstr;
using Lsw = LocalShardsWrapper;

// The two column blocks of Iota({2, 3}, first).
Lsw Columns(double first = 0) {
  const at::Tensor whole = Iota({2, 3}, first);
  return {{whole.narrow(1, 0, 2).clone(), whole.narrow(1, 2, 1).clone()}, {{0, 0}, {0, 2}}};
}

Lsw Reversed(const Lsw& w) {
  return {{w.shards()[1], w.shards()[0]}, {w.boxes()[1].offset, w.boxes()[0].offset}};
}

TEST(LocalShardsTest, SizeIsTheUnionInEachDimension) {
  const auto size = [](std::vector<at::Tensor> shards, std::vector<Ints> offsets) {
    return Lsw(std::move(shards), std::move(offsets)).sizes().vec();
  };
  EXPECT_EQ(size({Iota({2, 2}), Iota({2, 1})}, {{0, 0}, {0, 6}}), (Ints{2, 3}));
  EXPECT_EQ(size({Iota({1, 2}), Iota({2, 2})}, {{9, 0}, {1, 0}}), (Ints{3, 2}));
  EXPECT_EQ(size({Iota({2, 2}), Iota({2, 2})}, {{0, 0}, {1, 2}}), (Ints{3, 4}));
  EXPECT_EQ(size({Iota({0, 4}), Iota({1, 2})}, {{5, 0}, {0, 0}}), (Ints{1, 4}));
  EXPECT_EQ(size({Iota({2}), Iota({3})}, {{0}, {2}}), (Ints{5}));
}

TEST(LocalShardsTest, RefusesOverlappingOrInconsistentShards) {
  const at::Tensor x = Iota({2, 2});
  EXPECT_FAILS(Lsw({x, x}, {{0, 0}}), "2 shards but 1 offsets");
  EXPECT_FAILS(Lsw({x, x}, {{0, 0}, {1, 1}}), "overlap");
  EXPECT_FAILS(Lsw({x, x.to(at::kHalf)}, {{0, 0}, {2, 0}}), "shard 1 is");
  EXPECT_FAILS(Lsw({x, x.to(at::kMeta)}, {{0, 0}, {2, 0}}), "on meta");
  EXPECT_FAILS(Lsw({x, x[0]}, {{0, 0}, {2}}), "2 dimensions");
  EXPECT_FAILS(Lsw({x}, {{0, -1}}), "offset >= 0");
  EXPECT_FAILS(Lsw({x}, {{0, INT64_MAX}}), "shard 0");
  EXPECT_FAILS(Lsw({at::Tensor()}, {{0}}), "undefined");
  EXPECT_FAILS(Lsw({Columns()}, {{0, 0}}), "not a LocalShardsWrapper");
}

RC_GTEST_PROP(LocalShardsProperty, OverlapAndSizeMatchPaintingTheBoxes, ()) {
  const at::Tensor paint = at::zeros({12, 12});
  const at::Tensor ranges = at::zeros({2, 12});
  std::vector<at::Tensor> shards;
  std::vector<Ints> offsets;
  for (int64_t i = Pick(1, 5); i > 0; --i) {
    const Box box{{Pick(0, 8), Pick(0, 8)}, {Pick(0, 4), Pick(0, 4)}};
    Cut(paint, box).add_(1);
    for (const int d : {0, 1}) ranges[d].narrow(0, box.offset[d], box.size[d]).fill_(1);
    shards.push_back(at::zeros(box.size));
    offsets.push_back(box.offset);
  }
  if (paint.max().item<float>() > 1) {
    RC_ASSERT_THROWS_AS(Lsw(shards, offsets), c10::Error);
  } else {
    const Ints expected{ranges[0].sum().item<int64_t>(), ranges[1].sum().item<int64_t>()};
    RC_ASSERT(Lsw(shards, offsets).sizes().vec() == expected);
  }
}

TEST(LocalShardsTest, EveryOpWorksWithNoShards) {
  const Lsw none({}, {});
  for (const at::Tensor& result :
       {at::Tensor(none), none.clone(), none.detach(), at::zeros_like(none), at::empty_like(none),
        none.to(at::kHalf), none.view({0, 0}), none + none, none.copy_(none), none.fill_(1)}) {
    EXPECT_TRUE(Lsw(result).shards().empty());
    EXPECT_EQ(result.sizes(), (Ints{0, 0}));
    EXPECT_EQ(result.scalar_type(), at::kFloat);
    EXPECT_TRUE(result.is_meta());
  }
  EXPECT_TRUE(at::equal(none, none));
  EXPECT_FALSE(at::equal(none, Columns()));
  EXPECT_FAILS(Columns().copy_(none), "different shards");
}

// Whether `next` starts on the first 64-byte line that leaves room for a pointer after `shard`.
bool Follows(const at::Tensor& next, const at::Tensor& shard) {
  const size_t lines = (shard.nbytes() + sizeof(void*) + 63) / 64;
  return next.const_data_ptr() ==
         static_cast<const std::byte*>(shard.const_data_ptr()) + 64 * lines;
}

TEST(LocalShardsTest, NewShardsComeFromOneAllocation) {
  const Lsw w = Columns();
  for (const at::Tensor& result :
       {w.clone(), at::zeros_like(w), at::empty_like(w), w.to(at::kHalf)}) {
    const std::vector<at::Tensor> shards = Lsw(result).shards();
    EXPECT_TRUE(Follows(shards[1], shards[0]));
    EXPECT_FALSE(shards[0].is_alias_of(shards[1]));
    EXPECT_FALSE(shards[0].is_alias_of(w.shards()[0]));
    EXPECT_EQ(Lsw(result).boxes(), w.boxes());
  }
  EXPECT_TRUE(HoldsPartsOf(at::zeros_like(w, at::kLong), at::zeros({2, 3}, at::kLong)));
  EXPECT_TRUE(HoldsPartsOf(w.to(at::kHalf).to(at::kFloat), Iota({2, 3})));
  EXPECT_TRUE(w.to(at::kFloat).is_same(w));
  EXPECT_TRUE(Lsw(w.to(at::kMeta)).shards()[1].is_meta());
  EXPECT_TRUE(
      HoldsPartsOf(at::zeros_like(Lsw({at::ones({600, 600})}, {{0, 0}})), at::zeros({600, 600})));
}

TEST(LocalShardsTest, LargeResultsAreWholeAcrossSeveralAllocations) {
  constexpr int64_t kRows = 1500;  // 6 MB a shard
  const at::Tensor whole = at::rand({3 * kRows, 1000}) + 1;
  const Lsw w(whole.split(kRows), {{0, 0}, {kRows, 0}, {2 * kRows, 0}});
  {
    const Lsw copy(w.clone());
    EXPECT_TRUE(Follows(copy.shards()[1], copy.shards()[0]));
    EXPECT_FALSE(Follows(copy.shards()[2], copy.shards()[1]));
    EXPECT_TRUE(HoldsPartsOf(copy, whole));
  }
  // malloc may hand out the copy's memory again.
  for (int i = 0; i < 3; ++i) {
    const at::Tensor zeros = at::zeros_like(w);
    EXPECT_TRUE(HoldsPartsOf(zeros, at::zeros_like(whole)));
    zeros.copy_(w);
  }
}

RC_GTEST_PROP(LocalShardsProperty, PointwiseOpsGiveTheBitsOfEachShardAlone, ()) {
  using T = const at::Tensor&;
  const std::vector<at::Tensor (*)(T, T)> ops{[](T a, T b) { return at::add(a, b, 0.3); },
                                              [](T a, T) { return a * a; },
                                              [](T a, T) { return a.sigmoid(); },
                                              [](T a, T b) { return a.abs().pow(b); },
                                              [](T a, T b) { return a < b; },
                                              [](T a, T b) { return at::where(a > 0, a, b); },
                                              [](T a, T) { return a / 3; }};
  const at::ScalarType dtype = std::array{at::kFloat, at::kDouble, at::kBFloat16}[Pick(0, 2)];
  const int64_t width = std::array{64, 128, 7}[Pick(0, 2)];
  std::vector<at::Tensor> left;
  std::vector<at::Tensor> right;
  std::vector<Ints> offsets;
  for (int64_t i = Pick(1, 60); i > 0; --i) {
    left.push_back(at::randn({Pick(1, 8), width}).to(dtype));
    right.push_back(at::randn_like(left.back()));
    offsets.push_back({8 * i, 0});
  }
  const auto op = ops[Pick(0, std::ssize(ops) - 1)];
  const Lsw result(op(Lsw(left, offsets), Lsw(std::vector(right.rbegin(), right.rend()),
                                              std::vector(offsets.rbegin(), offsets.rend()))));
  for (size_t i = 0; i < left.size(); ++i) {
    const at::Tensor expected = op(left[i], right[i]);
    RC_ASSERT(result.shards()[i].dtype() == expected.dtype() && result.shards()[i].equal(expected));
  }
}

TEST(LocalShardsTest, CopyPairsByOffsetAndCasts) {
  const Lsw w(Columns().to(at::kDouble));
  const int64_t version = w.shards()[1]._version();
  EXPECT_TRUE(w.copy_(Reversed(Columns(10))).is_same(w));
  EXPECT_TRUE(HoldsPartsOf(w, Iota({2, 3}, 10).to(at::kDouble)));
  EXPECT_GT(w.shards()[1]._version(), version);
}

TEST(LocalShardsTest, ShardsThatAliasTheSourceAreReadBeforeTheyAreWritten) {
  const at::Tensor whole = Iota({2, 2});
  const Lsw w({whole[0], whole[1]}, {{0}, {2}});
  const Lsw swapped({whole[1], whole[0]}, {{0}, {2}});
  w.copy_(swapped);
  EXPECT_TRUE(Same(whole, Iota({2, 2}).flip(0)));
  w.add_(swapped);
  EXPECT_TRUE(Same(whole, Iota({2, 2}).sum(0).expand({2, 2})));
}

TEST(LocalShardsTest, AFailedWriteChangesNothing) {
  const Lsw w = Columns();
  EXPECT_FAILS(w.copy_(Lsw({at::ones({2, 2})}, {{0, 0}})), "{[2, 1] at [0, 2], [2, 2] at [0, 0]}");
  EXPECT_FAILS(w.copy_(at::ones({2, 3})), "aten::copy_");
  EXPECT_FAILS(w.copy_(at::ones({})), "aten::copy_");
  EXPECT_FAILS(at::ones({2, 3}).copy_(w), "aten::copy_");
  EXPECT_FAILS(at::ones({}).add_(w), "aten::add_");
  w.shards()[1].requires_grad_();
  EXPECT_FAILS(w.copy_(Columns(10)), "leaf shard");
  EXPECT_FAILS(w.zero_(), "leaf shard");
  EXPECT_TRUE(HoldsPartsOf(w, Iota({2, 3})));
  const Lsw expanded({at::zeros({2, 2}), at::zeros({1, 1}).expand({2, 1})}, {{0, 0}, {0, 2}});
  EXPECT_FAILS(expanded.copy_(Columns(10)), "one memory location");
  EXPECT_TRUE(HoldsPartsOf(expanded, at::zeros({2, 3})));
}

TEST(LocalShardsTest, EqualComparesPlacesDtypesAndValues) {
  EXPECT_TRUE(at::equal(Columns(), Reversed(Columns())));
  EXPECT_FALSE(at::equal(Columns(), Columns(1)));
  EXPECT_FALSE(at::equal(Columns(), Columns().to(at::kDouble)));
  EXPECT_FALSE(at::equal(Columns(), Lsw(Columns().shards(), {{0, 0}, {0, 3}})));
}

TEST(LocalShardsTest, ViewsOnlyInItsOwnSize) {
  const Lsw w = Columns();
  EXPECT_TRUE(Lsw(w.view({2, -1})).shards()[1].is_alias_of(w.shards()[1]));
  EXPECT_TRUE(at::equal(w.view_as(w), w));
  EXPECT_FAILS(w.view({3, 2}), "aten::view");
  EXPECT_FAILS(Lsw({Iota({2, 2})}, {{0, 0}}).reshape({4}), "aten::reshape");
}

TEST(LocalShardsTest, WhatItCannotDoIsNamed) {
  const Lsw w = Columns();
  EXPECT_FAILS(w.sum(), "aten::sum is not supported on a LocalShardsWrapper");
  EXPECT_FAILS(at::cat({w, w}), "aten::cat");
  EXPECT_FAILS(w + at::ones({3}), "aten::add.Tensor");
  EXPECT_FAILS(w + KeyedTensor({"a"}, {3}, Iota({2, 3})), "combined with a KeyedTensor");
  EXPECT_FAILS(KeyedTensor({"a"}, {3}, Iota({2, 3})).copy_(w), "combined with a KeyedTensor");
  EXPECT_FAILS(w.copy_(ShardedTensor(w, {2, 3})), "combined with a ShardedTensor");
  EXPECT_FAILS(w.data_ptr(), "storage");
  EXPECT_FAILS(w.storage(), "use shards()");
  EXPECT_FAILS(w.set_data(Lsw({at::ones({2, 3})}, {{0, 0}})), "the same shards");
  EXPECT_THROW((void)c10::str(static_cast<const at::Tensor&>(w)), c10::Error);
  EXPECT_THAT(c10::str(w), HasSubstr("[2, 1] at [0, 2]"));
  w.shards()[0].resize_({1});
  EXPECT_FAILS(w.clone(), "another size");
}

TEST(LocalShardsTest, TheShardsOwnTheGraph) {
  const Lsw w = Columns();
  w.set_requires_grad(true);
  EXPECT_TRUE(w.shards()[1].requires_grad() && w.is_leaf());
  const Lsw y((w * w).clone());
  EXPECT_TRUE(y.requires_grad() && !y.is_leaf());
  EXPECT_FALSE(w.grad().defined());
  y.retain_grad();
  for (const at::Tensor& shard : y.shards()) shard.sum().backward();
  EXPECT_TRUE(HoldsPartsOf(w.grad(), 2 * Iota({2, 3})));
  EXPECT_TRUE(HoldsPartsOf(y.grad(), at::ones({2, 3})));

  const Lsw detached(w.detach());
  EXPECT_TRUE(!detached.requires_grad() && w.requires_grad());
  EXPECT_TRUE(detached.shards()[0].is_alias_of(w.shards()[0]));
  w.set_requires_grad(false);
  EXPECT_FALSE(w.shards()[0].requires_grad());
  EXPECT_TRUE(Lsw(torch::zeros_like(w, at::requires_grad())).shards()[1].requires_grad());
}

TEST(LocalShardsTest, AFactorysResultFollowsItsShardsVersionAndGradients) {
  for (const at::Tensor& made : {torch::zeros_like(Columns()), torch::empty_like(Columns())}) {
    const int64_t version = made._version();
    made.fill_(3);
    EXPECT_GT(made._version(), version);
    EXPECT_TRUE(HoldsPartsOf(made, at::full({2, 3}, 3.0)));
    Lsw(made).shards()[1].requires_grad_();
    EXPECT_TRUE(made.requires_grad());
  }
  const c10::InferenceMode inference;
  EXPECT_TRUE(Lsw(torch::zeros_like(Columns())).shards()[0].is_inference());
}

TEST(LocalShardsTest, BackwardAndHooksOnTheWrapperRaise) {
  const Lsw w = Columns();
  EXPECT_FAILS(w.backward(at::ones({2, 3})), "does not require grad");
  w.requires_grad_();
  EXPECT_FAILS(w.backward(at::ones({2, 3})), "use shards()");
  EXPECT_FAILS((w * 2).backward(at::ones({2, 3})), "use shards()");
  EXPECT_FAILS(w.mutable_grad(), "use shards()");
  w.register_hook([](const at::Tensor&) {});
  EXPECT_FAILS(w * 2, "register_hook");
}

TEST(LocalShardsTest, NoGradAndInferenceModeApply) {
  const Lsw w = Columns();
  w.requires_grad_();
  {
    const at::NoGradGuard no_grad;
    EXPECT_FALSE(w.copy_(Columns(10)).clone().requires_grad());
  }
  at::Tensor staged;
  {
    const c10::InferenceMode inference;
    staged = at::empty_like(w).copy_(w);
  }
  EXPECT_TRUE(staged.is_inference());
  EXPECT_FAILS(staged.copy_(Columns()), "inference");
  EXPECT_TRUE(HoldsPartsOf(staged, Iota({2, 3}, 10)));
}

}  // namespace
}  // namespace recperf::test
