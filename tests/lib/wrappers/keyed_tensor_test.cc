#include "lib/wrappers/keyed_tensor.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/generated/variable_factories.h>

#include <sstream>
#include <thread>

#include "lib/wrappers/keyed_jagged_tensor.h"
#include "tests/lib/wrappers/test_util.h"

namespace recperf::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

KeyedTensor Keyed(at::Tensor values) { return {{"a", "b"}, {1, 2}, std::move(values)}; }

TEST(KeyLayoutTest, EqualLayoutsAreEqualWhoeverBuiltThem) {
  const KeyLayout kept({"a", "b"}, {1, 2});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&] {
      for (int i = 0; i < 2000; ++i) {
        ASSERT_EQ(KeyLayout({"a", "b"}, {1, 2}), kept);
        const KeyLayout passing({"c"}, {i % 3});
        ASSERT_EQ(KeyLayout({"c"}, {i % 3}), passing);
      }
    });
  }
  EXPECT_NE(KeyLayout({"a", "b"}, {2, 1}), kept);
  EXPECT_NE(KeyLayout({"b", "a"}, {1, 2}), kept);
}

TEST(KeyedTensorTest, RefusesMalformedInput) {
  const at::Tensor x = Iota({2, 3});
  EXPECT_FAILS(KeyedTensor({"a", "a"}, {1, 2}, x), "key 'a' is repeated");
  EXPECT_FAILS(KeyedTensor({"a", "b"}, {3}, x), "2 keys but 1 lengths");
  EXPECT_FAILS(KeyedTensor({"a", "b"}, {4, -1}, x), "length -1");
  EXPECT_FAILS(KeyedTensor({"a", "b"}, {INT64_MAX, 4}, x), "impossible length");
  EXPECT_FAILS(KeyedTensor({"a", "b"}, {1, 1}, x), "sum to 2");
  EXPECT_FAILS(KeyedTensor({"a"}, {3}, x, 2), "key_dim 2");
  EXPECT_FAILS(KeyedTensor({"a"}, {1}, at::ones({}), 0), "0 dimensions");
  EXPECT_FAILS(Keyed(at::Tensor()), "undefined");
  EXPECT_FAILS(Keyed(x.to_sparse()), "sparse");
  EXPECT_FAILS(Keyed(Keyed(x)), "not a KeyedTensor");
  EXPECT_FAILS(KeyedTensor(x), "got a plain tensor");
  EXPECT_FAILS(Keyed(x)["\x1b[2J"], "no key '\\x1b[2J'");
}

TEST(KeyedTensorTest, KeysAreViews) {
  const at::Tensor x = Iota({3, 2}).t();
  const KeyedTensor kt({"a", "none", "b"}, {1, 0, 2}, x, -1);
  EXPECT_EQ(kt.key_dim(), 1);
  EXPECT_THAT(kt.offset_per_key(), ElementsAre(0, 1, 1, 3));
  EXPECT_EQ(kt["b"].data_ptr(), x.narrow(1, 1, 2).data_ptr());
  EXPECT_EQ(kt["b"].strides(), x.strides());
  const NamedTensors dict = kt.ToDict();
  ASSERT_EQ(dict.size(), 3);
  EXPECT_EQ(dict[1].second.sizes(), (Ints{2, 0}));
  EXPECT_EQ(dict[2].first, "b");
  EXPECT_TRUE(Same(dict[2].second, x.narrow(1, 1, 2)));
  EXPECT_TRUE(Same(kt[1], x[1]));
}

TEST(KeyedTensorTest, JoinsAListAlongTheKeyDimension) {
  const KeyedTensor kt =
      KeyedTensor::FromTensorList({"a", "b"}, {Iota({1, 2}), Iota({2, 2}, 2)}, 0);
  EXPECT_THAT(kt.length_per_key(), ElementsAre(1, 2));
  EXPECT_TRUE(Same(kt.values(), Iota({3, 2})));
  EXPECT_FAILS(KeyedTensor::FromTensorList({}, {}), "at least one key");
  EXPECT_FAILS(KeyedTensor::FromTensorList({"a", "b"}, {Iota({2, 2}), Iota({0})}), "key 'b'");
}

TEST(KeyedTensorTest, ReportsWhatItsValuesDo) {
  const at::Tensor x = Iota({3, 4}).narrow(1, 1, 3);
  const KeyedTensor kt = Keyed(x);
  EXPECT_EQ(kt.data_ptr(), x.data_ptr());
  EXPECT_EQ(kt.strides(), x.strides());
  EXPECT_EQ(kt.storage_offset(), 1);
  EXPECT_FALSE(kt.is_contiguous());
  x.add_(1);
  EXPECT_EQ(kt._version(), x._version());
  std::ostringstream as_tensor;
  std::ostringstream plain;
  as_tensor << static_cast<const at::Tensor&>(kt);
  plain << x;
  EXPECT_EQ(as_tensor.str(), plain.str());
  EXPECT_THAT(c10::str(kt), HasSubstr("{'a': 1, 'b': 2}"));
}

TEST(KeyedTensorTest, NoticesValuesReshapedBehindIt) {
  const KeyedTensor kt({"a", "b"}, {1, 1}, Iota({2, 2}));
  kt.values().t_();
  EXPECT_FAILS(kt["a"], "no longer describe");
  EXPECT_FAILS(at::relu(kt), "no longer describe");
  EXPECT_FAILS(at::neg(kt), "no longer describe");
}

TEST(KeyedTensorTest, SetDataIsRefusedBothWays) {
  const at::Tensor plain = Iota({2, 3});
  EXPECT_FAILS(Keyed(Iota({2, 3})).set_data(plain), "set_data");
  EXPECT_FAILS(plain.set_data(Keyed(Iota({2, 3}))), "set_data");
  EXPECT_FALSE(KeyedTensor::Is(plain + 1));
}

TEST(KeyedAutogradTest, GradientsReachTheValuesAndArePlain) {
  const at::Tensor x = Iota({2, 3}).set_requires_grad(true);
  const KeyedTensor kt = Keyed(x);
  const KeyedTensor y(at::tanh(kt * kt + 1));
  EXPECT_TRUE(kt.is_leaf());
  EXPECT_FALSE(y.is_leaf());
  EXPECT_EQ(y.grad_fn(), y.values().grad_fn());
  y["b"].sum().backward();
  const at::Tensor plain = Iota({2, 3}).set_requires_grad(true);
  at::tanh(plain * plain + 1).narrow(1, 1, 2).sum().backward();
  EXPECT_TRUE(Same(x.grad(), plain.grad()));
  EXPECT_TRUE(kt.grad().is_same(x.grad()));
  EXPECT_FALSE(KeyedTensor::Is(kt.grad()));
}

TEST(KeyedAutogradTest, RequiresGradIsOneFlagWhicheverSideSetsIt) {
  const at::Tensor x = Iota({2, 3});
  const KeyedTensor kt = Keyed(x);
  kt.set_requires_grad(true);
  EXPECT_TRUE(x.requires_grad());
  x.set_requires_grad(false);
  EXPECT_FALSE(kt.requires_grad());

  // Results of ops start with no autograd state on either side.
  const KeyedTensor first(kt + 1);
  first.requires_grad_();
  at::relu(first).sum().backward();
  EXPECT_TRUE(Same(first.values().grad(), at::ones({2, 3})));
  const KeyedTensor second(kt + 1);
  second.values().requires_grad_();
  EXPECT_TRUE(second.requires_grad());
  const KeyedTensor third(kt + 1);
  third["a"].mul_(at::ones({2, 1}).requires_grad_());
  EXPECT_FALSE(third.is_leaf());
  third.detach_();
  EXPECT_TRUE(third.is_leaf() && !third.values().requires_grad());
}

TEST(KeyedAutogradTest, BackwardHooksAndGradTakeTheWrapper) {
  const KeyedTensor kt = Keyed(Iota({2, 3}).set_requires_grad(true));
  int calls = 0;
  kt.register_hook([&](const at::Tensor&) { ++calls; });
  const at::Tensor y = kt * 3;
  y.retain_grad();
  y.backward(at::ones({2, 3}), /*retain_graph=*/true);
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(Same(y.grad(), at::ones({2, 3})));
  EXPECT_TRUE(Same(kt.grad(), at::full({2, 3}, 3.0)));
  EXPECT_TRUE(Same(torch::autograd::grad({y.sum()}, {kt})[0], at::full({2, 3}, 3.0)));
  EXPECT_FAILS(Keyed(Iota({1, 3})).backward(at::ones({1, 3})), "does not require grad");
}

TEST(KeyedAutogradTest, AKeyedGradientGivesThePlainNumbers) {
  const KeyedTensor kt = Keyed(Iota({2, 3}).set_requires_grad(true));
  const at::Tensor y = at::amax(kt, 0, /*keepdim=*/true);
  y.backward(at::ones_like(y));
  EXPECT_TRUE(Same(kt.grad(), at::tensor({0.F, 0.F, 0.F, 1.F, 1.F, 1.F}).view({2, 3})));
}

TEST(KeyedAutogradTest, APlainOperandOrAForwardGradientIsTracked) {
  const at::Tensor scale = at::ones({3}).requires_grad_();
  (Keyed(Iota({2, 3})) * scale).sum().backward();
  EXPECT_TRUE(Same(scale.grad(), Iota({2, 3}).sum(0)));

  const uint64_t level = torch::autograd::forward_ad::enter_dual_level();
  const at::Tensor dual = at::_make_dual(Iota({2, 3}), at::ones({2, 3}), 0);
  EXPECT_TRUE(Same((Keyed(dual) * 3)._fw_grad(0), at::full({2, 3}, 3.0)));
  torch::autograd::forward_ad::exit_dual_level(level);
}

// These have no kernel of ours, and skip autograd where it would record nothing.
TEST(KeyedAutogradTest, UnaryOpsAreTrackedExactlyWhenPlainOnesAre) {
  const KeyedTensor fresh(at::neg(Keyed(Iota({2, 3}))));
  EXPECT_FALSE(at::neg(fresh).requires_grad());
  fresh.requires_grad_();
  at::neg(fresh).sum().backward();
  EXPECT_TRUE(Same(fresh.grad(), at::full({2, 3}, -1.0)));

  const uint64_t level = torch::autograd::forward_ad::enter_dual_level();
  const at::Tensor dual = at::_make_dual(Iota({2, 3}), at::ones({2, 3}), 0);
  EXPECT_TRUE(Same(at::neg(Keyed(dual))._fw_grad(0), at::full({2, 3}, -1.0)));
  torch::autograd::forward_ad::exit_dual_level(level);

  // An op that returns its input gives the same wrapper, with its one autograd state.
  const KeyedTensor kept(at::neg(Keyed(Iota({2, 3}))));
  EXPECT_TRUE(at::positive(kept).is_same(kept));
  EXPECT_TRUE(at::dropout(kept, 0.5, /*train=*/false).is_same(kept));
}

TEST(KeyedAutogradTest, SeesWritesToASavedTensor) {
  const at::Tensor y = at::exp(Keyed(Iota({2, 3}).set_requires_grad(true)));
  y.add_(y);
  EXPECT_FAILS(y.sum().backward(), "modified by an inplace operation");
}

TEST(KeyedAutogradTest, TorchFactoriesMakeKeyedLeaves) {
  const KeyedTensor leaf(torch::ones_like(Keyed(Iota({2, 3})), at::requires_grad()));
  (leaf * 2).sum().backward();
  EXPECT_TRUE(Same(leaf.grad(), at::full({2, 3}, 2.0)));
  EXPECT_FALSE(KeyedTensor(leaf.variable_data()).values().requires_grad());
}

TEST(KeyedAutogradTest, NoGradAndInferenceModeApply) {
  const KeyedTensor kt = Keyed(Iota({2, 3}).set_requires_grad(true));
  EXPECT_FAILS(kt.add_(1), "leaf Variable");
  {
    const at::NoGradGuard no_grad;
    EXPECT_FALSE((kt + kt).requires_grad());
    kt.add_(1);
  }
  at::Tensor result;
  {
    const c10::InferenceMode inference;
    result = at::neg(kt + kt).add_(1);
    EXPECT_TRUE(KeyedTensor::Is(torch::zeros_like(result)));
  }
  EXPECT_TRUE(result.is_inference());
  EXPECT_TRUE(Same(KeyedTensor(result * 1).values(), 1 - 2 * Iota({2, 3}, 1)));
  EXPECT_FAILS(result.add_(result), "inference tensor");
}

at::Tensor Longs(const Ints& numbers) { return at::tensor(numbers, at::kLong); }

TEST(KeyedJaggedTensorTest, GivesEachKeyItsBags) {
  const KeyedJaggedTensor kjt({"a", "b"}, Longs({7, 8, 9, 3}), at::tensor({1, 2, 0, 1}), Iota({4}));
  EXPECT_EQ(kjt.batch_size(), 2);
  EXPECT_TRUE(Same(kjt.offsets(), Longs({0, 1, 3, 3, 4})));
  EXPECT_THAT(kjt.offset_per_key(), ElementsAre(0, 3, 4));
  const JaggedTensor b = kjt["b"];
  EXPECT_TRUE(Same(b.values, Longs({3})));
  EXPECT_TRUE(Same(b.lengths, at::tensor({0, 1})));
  EXPECT_TRUE(Same(b.offsets, Longs({0, 0, 1})));
  EXPECT_TRUE(Same(*b.weights, Iota({1}, 3)));
  EXPECT_FAILS(kjt["c"], "no key 'c'");
}

TEST(KeyedJaggedTensorTest, TakesAnEmptyBatchAndNoKeys) {
  const auto dict = KeyedJaggedTensor({"a", "b"}, Longs({}), Longs({})).ToDict();
  ASSERT_EQ(dict.size(), 2);
  EXPECT_EQ(dict[1].second.lengths.numel(), 0);
  EXPECT_TRUE(Same(dict[1].second.offsets, Longs({0})));
  EXPECT_EQ(KeyedJaggedTensor({}, Longs({}), Longs({})).batch_size(), 0);
}

TEST(KeyedJaggedTensorTest, OffsetsRunOnAcrossKeys) {
  const at::Tensor ids = Longs({4, 5, 6});
  EXPECT_FAILS(KeyedJaggedTensor::FromOffsets({"a", "b"}, ids, Longs({0, 2, 0, 1})), "decrease");
  EXPECT_FAILS(KeyedJaggedTensor::FromOffsets({"a", "b"}, ids, Longs({1, 3, 4})), "start with 0");
  EXPECT_THAT(KeyedJaggedTensor::FromOffsets({"a", "b"}, ids, Longs({0, 2, 3})).length_per_key(),
              ElementsAre(2, 1));
}

TEST(KeyedJaggedTensorTest, RefusesMalformedInput) {
  const at::Tensor ids = Longs({4, 5, 6});
  EXPECT_FAILS(KeyedJaggedTensor({"a", "b"}, ids, Longs({1, 1, 1, 0, 0})), "5 lengths");
  EXPECT_FAILS(KeyedJaggedTensor({}, ids, Longs({3})), "among 0 keys");
  EXPECT_FAILS(KeyedJaggedTensor({"a", "a"}, ids, Longs({1, 2})), "repeated");
  EXPECT_FAILS(KeyedJaggedTensor({"a", "b"}, ids, Longs({-1, 4})), "negative");
  EXPECT_FAILS(KeyedJaggedTensor({"a", "b"}, ids, Longs({1, INT64_MAX})), "more than the 3");
  EXPECT_FAILS(KeyedJaggedTensor({"a", "b"}, ids, Longs({1, 1})), "sum to 2");
  EXPECT_FAILS(KeyedJaggedTensor({"a"}, ids, Longs({3}), Iota({2})), "2 weights");
  EXPECT_FAILS(KeyedJaggedTensor({"a"}, ids, Iota({1}, 3)), "int32 or int64");
  EXPECT_FAILS(KeyedJaggedTensor({"a"}, ids.view({1, 3}), Longs({3})), "1-D");
}

}  // namespace
}  // namespace recperf::test
