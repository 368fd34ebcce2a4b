// Which ops keep their keys. op_sweep_test.cc checks the numbers.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "lib/core/text.h"
#include "lib/wrappers/wrapper_key.h"
#include "tests/lib/wrappers/test_util.h"

namespace recperf::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kPlain = -1;

int64_t KeyDim(const at::Tensor& tensor) {
  return KeyedTensor::Is(tensor) ? KeyedTensor(tensor).key_dim() : kPlain;
}

// Cubic, so that a result would fit the layout on any dimension.
class OpRulesTest : public testing::Test {
 protected:
  const at::Tensor plain = Iota({3, 3, 3});
  KeyedTensor kt{{"a", "b"}, {1, 2}, plain.clone()};
  KeyedTensor other{{"a", "c"}, {1, 2}, plain.clone()};
};

TEST_F(OpRulesTest, PositionsStay) {
  for (const at::Tensor& result : {kt.clone(),
                                   kt.detach(),
                                   kt.alias(),
                                   kt.to(at::kHalf),
                                   kt.to(at::kFloat),
                                   kt.type_as(plain.to(at::kInt)),
                                   kt.transpose(0, 2).contiguous(),
                                   at::zeros_like(kt),
                                   at::empty_like(kt),
                                   at::rand_like(kt),
                                   kt + kt,
                                   kt * 2,
                                   1 - kt,
                                   plain / kt,
                                   kt + plain[0],
                                   kt + kt.narrow(0, 0, 1),
                                   kt.narrow(0, 0, 1) + kt,
                                   at::relu(kt),
                                   kt > 1,
                                   at::max(kt, plain),
                                   at::where(kt > 1, kt, plain),
                                   at::where(plain > 1, kt, 0),
                                   at::clamp(plain, kt, {}),
                                   at::dropout(kt, 0.5, true),
                                   kt.view({3, 3, 3}),
                                   kt.reshape({-1, 3, 3})}) {
    EXPECT_EQ(KeyDim(result), 1);
  }
  EXPECT_TRUE(kt.to(at::kFloat).is_same(kt));
}

TEST_F(OpRulesTest, OtherDimensionsRenumberTheKeyDimension) {
  EXPECT_EQ(KeyDim(kt.slice(0, 1)), 1);
  EXPECT_EQ(KeyDim(kt.select(0, 1)), 0);
  EXPECT_EQ(KeyDim(kt.select(-1, 1)), 1);
  EXPECT_EQ(KeyDim(kt.index_select(2, at::tensor({1, 1, 0}))), 1);
  EXPECT_EQ(KeyDim(kt.sum(at::IntArrayRef{0, 2})), 0);
  EXPECT_EQ(KeyDim(kt.mean(0, /*keepdim=*/true)), 1);
  EXPECT_EQ(KeyDim(std::get<1>(kt.max(0))), 0);
  EXPECT_EQ(KeyDim(kt.unsqueeze(1)), 2);
  EXPECT_EQ(KeyDim(kt.unsqueeze(-2)), 1);
  EXPECT_EQ(KeyDim(kt.unsqueeze(0).squeeze()), 1);
  EXPECT_EQ(KeyDim(kt.unbind(0)[2]), 0);
  EXPECT_EQ(KeyDim(kt.split(2, 2)[1]), 1);
  EXPECT_EQ(KeyDim(kt.softmax(0)), 1);
  EXPECT_EQ(KeyDim(at::cat({kt, plain, kt}, 0)), 1);
}

TEST_F(OpRulesTest, TheKeyDimensionFollowsAPermutation) {
  EXPECT_EQ(KeyDim(kt.transpose(0, 2)), 1);
  EXPECT_EQ(KeyDim(kt.transpose(-2, 0)), 0);
  EXPECT_EQ(KeyDim(kt.mT()), 2);
  EXPECT_EQ(KeyDim(kt[0].t()), 1);
  EXPECT_EQ(KeyDim(kt.permute({2, 0, 1})), 2);
}

TEST_F(OpRulesTest, MixedOrCutBlocksArePlain) {
  for (const at::Tensor& result : {kt.sum(1),
                                   kt.sum(),
                                   kt.sum(at::IntArrayRef{}),
                                   kt.softmax(1),
                                   kt.cumsum(-2),
                                   std::get<0>(kt.sort(1)),
                                   kt.flip({0, 1}),
                                   kt.slice(1),
                                   kt.select(1, 0),
                                   kt.roll(1),
                                   kt.index({at::tensor({0, 1, 2})}),
                                   at::bmm(kt, other),
                                   at::linear(kt, plain[0]),
                                   kt.view({9, 3}),
                                   kt.tril(),
                                   at::cat({kt, plain}, 1),
                                   at::where(kt)[0],
                                   kt.to_sparse(),
                                   kt.to(at::TensorOptions().layout(at::kStrided)).flatten(),
                                   plain.view_as(kt)}) {
    EXPECT_EQ(KeyDim(result), kPlain);
  }
}

TEST_F(OpRulesTest, CatAlongTheKeysAppendsThem) {
  const KeyedTensor more({"c"}, {3}, plain + 1);
  const KeyedTensor joined(at::cat({kt, more}, -2));
  EXPECT_THAT(joined.keys(), ElementsAre("a", "b", "c"));
  EXPECT_TRUE(Same(joined["c"], plain + 1));
  EXPECT_FAILS(at::cat({kt, other}, 1), "aten::cat along the key dimension: key 'a' is repeated");
}

TEST_F(OpRulesTest, DifferentLayoutsAreAnErrorThatNamesBoth) {
  const auto names_both = [](const char* op) {
    return AllOf(HasSubstr(op), HasSubstr("{'a': 1, 'b': 2}"), HasSubstr("{'a': 1, 'c': 2}"));
  };
  EXPECT_THAT(ErrorOf([&] { kt + other; }), names_both("aten::add"));
  EXPECT_THAT(ErrorOf([&] { kt.mul_(other); }), names_both("aten::mul_"));
  EXPECT_THAT(ErrorOf([&] { kt.copy_(other); }), names_both("aten::copy_"));
  EXPECT_THAT(ErrorOf([&] { at::neg_out(other, kt); }), names_both("aten::neg"));
  EXPECT_THAT(ErrorOf([&] { at::cumsum_out(other, kt, 0); }), names_both("aten::cumsum"));
  EXPECT_THAT(ErrorOf([&] { at::cat({kt, other}, 0); }), names_both("aten::cat"));
  EXPECT_THAT(ErrorOf([&] { at::mse_loss(kt, other); }), names_both("aten::mse_loss"));
  EXPECT_THAT(ErrorOf([&] { at::_foreach_add_({plain, kt}, {plain, other}); }),
              names_both("aten::_foreach_add_"));
  EXPECT_FAILS(kt + kt.transpose(0, 1), "on dimension 0");
  EXPECT_FAILS(kt + kt.select(2, 0), "differ in rank");
  EXPECT_TRUE(Same(kt.values(), Iota({3, 3, 3})));
  EXPECT_FALSE(at::equal(kt, other));
  EXPECT_TRUE(at::equal(kt, kt.clone()));
}

TEST_F(OpRulesTest, ALongLayoutIsShownWhereItDiffers) {
  std::vector<std::string> keys;
  keys.reserve(1000);
  for (int i = 0; i < 1000; ++i) keys.push_back(StrFormat("k{}", i));
  const KeyedTensor a(keys, Ints(1000, 1), at::ones({1, 1000}));
  keys[700] = "odd";
  const KeyedTensor b(keys, Ints(1000, 1), at::ones({1, 1000}));
  const std::string message = ErrorOf([&] { a* b; });
  EXPECT_THAT(message, AllOf(HasSubstr("'k700'"), HasSubstr("'odd'")));
  EXPECT_LT(message.size(), 500);
}

TEST_F(OpRulesTest, APlainOperandMayNotEnlarge) {
  EXPECT_FAILS(kt + Iota({2, 3, 3, 3}), "aten::add.Tensor: a plain operand");
  EXPECT_FAILS(plain * KeyedTensor({"a"}, {1}, Iota({3, 1, 3})), "does not broadcast");
  const at::Tensor sum = at::zeros({2, 3, 3, 3});
  EXPECT_EQ(KeyDim(sum.add_(kt)), kPlain);
  EXPECT_TRUE(Same(sum[1], plain));
}

TEST_F(OpRulesTest, InPlaceShapeChangesAreRefused) {
  EXPECT_FAILS(kt.resize_({27}), "aten::resize_");
  EXPECT_FAILS(kt.squeeze_(), "aten::squeeze_");
  EXPECT_FAILS(kt.transpose_(0, 1), "aten::transpose_");
  EXPECT_FAILS(kt.set_(plain), "aten::set_");
  EXPECT_FAILS(at::neg_out(kt, plain[0]), "aten::neg.out: the out= KeyedTensor");
  EXPECT_FAILS(at::mm_out(kt, plain[0], plain[0]), "aten::mm.out: the out= KeyedTensor");
  EXPECT_TRUE(Same(kt.values(), plain));
  EXPECT_EQ(at::empty({0}).resize_as_(kt).sizes(), kt.sizes());
}

TEST_F(OpRulesTest, OutArgumentsKeepTheirKind) {
  at::Tensor out = at::empty_like(kt);
  EXPECT_TRUE(at::add_out(out, kt, plain).is_same(out));
  EXPECT_TRUE(Same(KeyedTensor(out).values(), plain * 2));
  at::cat_out(out, {kt.slice(0, 1), kt.slice(0, 0, 1)}, 0);
  EXPECT_TRUE(Same(KeyedTensor(out).values(), plain.roll(-1, 0)));
  at::Tensor plain_out = at::empty({0});
  EXPECT_EQ(KeyDim(at::add_out(plain_out, kt, kt)), kPlain);
  EXPECT_TRUE(Same(plain_out, plain * 2));
}

TEST_F(OpRulesTest, ListsWorkEntryByEntry) {
  const std::vector<at::Tensor> sums = at::_foreach_add({kt, plain, other}, {plain, plain, other});
  EXPECT_EQ(KeyedTensor(sums[0]).key_layout(), kt.key_layout());
  EXPECT_EQ(KeyDim(sums[1]), kPlain);
  EXPECT_TRUE(Same(KeyedTensor(sums[2])["c"], other["c"] * 2));
  at::_foreach_mul_({kt, other}, 3);
  EXPECT_TRUE(Same(other.values(), plain * 3));

  const c10::List<std::optional<at::Tensor>> indices({std::nullopt, kt[0] > 3});
  EXPECT_TRUE(Same(at::index(plain, indices), plain.flatten(1).slice(1, 2)));
  EXPECT_TRUE(KeyedTensor::Is(*indices.get(1)));
}

TEST_F(OpRulesTest, BoxedCallersGetTheirWrapperBack) {
  torch::jit::Stack stack = {kt};
  c10::Dispatcher::singleton().findSchemaOrThrow("aten::neg_", "").callBoxed(stack);
  EXPECT_TRUE(stack.at(0).toTensor().is_same(kt));
}

TEST_F(OpRulesTest, AnotherLibrarysOpSeesPlainTensors) {
  torch::Library library(torch::Library::DEF, "wrappers_test", std::nullopt, __FILE__, __LINE__);
  library.def("relu", [](const at::Tensor& x) { return x.flip(1) + (KeyedTensor::Is(x) ? 1 : 0); });
  torch::jit::Stack stack = {kt};
  c10::Dispatcher::singleton().findSchemaOrThrow("wrappers_test::relu", "").callBoxed(stack);
  EXPECT_EQ(KeyDim(stack.at(0).toTensor()), kPlain);
  EXPECT_TRUE(Same(stack.at(0).toTensor(), plain.flip(1)));
}

// The benchmark row wrappers/keyed/fallback times neg.
TEST_F(OpRulesTest, NegHasNoUnboxedKernel) {
  const auto has_kernel = [](const char* name) {
    return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").hasKernelForDispatchKey(
        internal::kWrapperKey);
  };
  EXPECT_FALSE(has_kernel("aten::neg"));
  EXPECT_TRUE(has_kernel("aten::relu"));
}

}  // namespace
}  // namespace recperf::test
