#include "lib/wrappers/regroup.h"

#include <torch/csrc/autograd/autograd.h>

#include "lib/core/text.h"
#include "tests/lib/wrappers/test_util.h"

namespace recperf::test {
namespace {

class RegroupTest : public testing::Test {
 protected:
  const KeyedTensor ab{{"a", "b"}, {1, 2}, Iota({2, 3})};
  const KeyedTensor cd{{"c", "d"}, {1, 1}, Iota({2, 2}, 10)};
};

TEST_F(RegroupTest, APlanServesAnyBatchWithItsKeys) {
  const RegroupPlan plan({ab, cd}, {{"d", "a", "b"}, {}});
  const std::vector<at::Tensor> groups = plan.Run({ab.slice(0, 1), cd.slice(0, 1)});
  EXPECT_TRUE(Same(groups[0], at::tensor({13.F, 3.F, 4.F, 5.F}).view({1, 4})));
  EXPECT_EQ(groups[1].sizes(), (Ints{1, 0}));
  EXPECT_FAILS(plan.Run({cd, ab}), "the plan is for {'a': 1, 'b': 2}");
  EXPECT_FAILS(plan.Run({ab}), "for 2 inputs");
  EXPECT_FAILS(plan.Run({ab, cd.slice(0, 1)}), "differs from input 0");
  EXPECT_FAILS(plan.Run({ab, cd.unsqueeze(2)}), "differs from input 0");
}

TEST_F(RegroupTest, RefusesAmbiguousRequests) {
  EXPECT_FAILS(Regroup({ab}, {{"c"}}), "no input has key 'c'");
  EXPECT_FAILS(Regroup({ab, cd, ab}, {{"a"}}), "both have key 'a'");
  EXPECT_EQ(Regroup({ab, cd, ab}, {{"c"}}).size(), 1);
  EXPECT_FAILS(Regroup({ab, cd.t()}, {{"a"}}), "key_dim 0");
  EXPECT_FAILS(Regroup({ab.values()}, {{"a"}}), "not a KeyedTensor");
  EXPECT_FAILS(Regroup({}, {}), "at least one");
  EXPECT_FAILS(RegroupAsDict({ab}, {{"a"}, {"b"}}, {"x"}), "2 groups but 1 names");
  EXPECT_FAILS(RegroupAsDict({ab}, {{"a"}, {"b"}}, {"x", "x"}), "'x' is repeated");
}

TEST_F(RegroupTest, ResultsHaveTheirTrueDtype) {
  const NamedTensors half = RegroupAsDict({ab}, {{"b"}}, {"x"}, at::kHalf);
  EXPECT_EQ(half.at(0).first, "x");
  EXPECT_TRUE(Same(half[0].second, ab["b"].to(at::kHalf)));
  const std::vector<at::Tensor> mixed = Regroup({ab, cd.to(at::kHalf)}, {{"c"}, {"c", "a"}, {}});
  EXPECT_TRUE(Same(mixed[0], cd["c"].to(at::kHalf)));
  EXPECT_TRUE(Same(mixed[1], at::cat({cd["c"], ab["a"]}, 1)));
  EXPECT_EQ(mixed[2].sizes(), (Ints{2, 0}));
}

TEST_F(RegroupTest, IsDifferentiableTwice) {
  ab.requires_grad_();
  const at::Tensor loss = Regroup({ab, cd}, {{"b", "c", "b"}})[0].square().sum();
  const at::Tensor first = torch::autograd::grad({loss}, {ab}, {}, true, /*create_graph=*/true)[0];
  EXPECT_TRUE(Same(torch::autograd::grad({first.sum()}, {ab})[0],
                   at::tensor({0.F, 4.F, 4.F}).expand({2, 3})));
}

RC_GTEST_PROP(RegroupProperty, MatchesNarrowAndCatWithGradients, ()) {
  const int64_t rank = Pick(1, 3);
  const int64_t key_dim = Pick(0, rank - 1);
  Ints size(rank);
  for (int64_t& extent : size) extent = Pick(0, 20);
  std::vector<at::Tensor> leaves;
  std::vector<at::Tensor> inputs;
  NamedTensors blocks;
  for (int64_t i = Pick(1, 3); i > 0; --i) {
    std::vector<std::string> keys(Pick(1, 4));
    Ints lengths;
    for (std::string& key : keys) {
      key = StrFormat("{}.{}", i, lengths.size());
      lengths.push_back(Pick(0, 5));
    }
    size[key_dim] = c10::sum_integers(lengths);
    at::Tensor values = at::randint(100, size, at::kFloat);
    if (Pick(0, 1) == 0) values = values.transpose(0, -1).contiguous().transpose(0, -1);
    leaves.push_back(values.detach().requires_grad_());
    inputs.push_back(KeyedTensor(keys, lengths, leaves.back(), key_dim));
    const std::vector<at::Tensor> parts = leaves.back().split_with_sizes(lengths, key_dim);
    for (size_t k = 0; k < keys.size(); ++k) blocks.emplace_back(keys[k], parts[k]);
  }

  KeyGroups groups(Pick(1, 3));
  std::vector<at::Tensor> expected;
  std::vector<at::Tensor> grads;
  for (std::vector<std::string>& group : groups) {
    std::vector<at::Tensor> parts;
    parts.reserve(leaves.size());
    for (const at::Tensor& leaf : leaves) parts.push_back(leaf.narrow(key_dim, 0, 0));
    for (int64_t k = Pick(0, 6); k > 0; --k) {
      const auto& [key, block] = blocks[Pick(0, std::ssize(blocks) - 1)];
      group.push_back(key);
      parts.push_back(block);
    }
    expected.push_back(at::cat(parts, key_dim));
    grads.push_back(at::randint(100, expected.back().sizes(), at::kFloat));
  }

  const std::vector<at::Tensor> actual = Regroup(inputs, groups);
  RC_ASSERT(std::ranges::equal(actual, expected, &at::Tensor::equal));
  RC_ASSERT(std::ranges::equal(torch::autograd::grad(actual, leaves, grads),
                               torch::autograd::grad(expected, leaves, grads), &at::Tensor::equal));
}

}  // namespace
}  // namespace recperf::test
