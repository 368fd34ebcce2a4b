#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "bench/harness/tuned_baseline.h"
#include "bench/wrappers_rows/cases.h"
#include "bench/wrappers_rows/overhead.h"
#include "lib/core/text.h"
#include "lib/wrappers/regroup.h"

namespace recperf::bench {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;

std::string KeyName(int64_t i) { return StrFormat("feature_{}", i); }

KeyedTensor MakeKeyed(const KeyedCase& spec, int64_t first_key = 0) {
  std::vector<std::string> keys;
  std::vector<int64_t> lengths;
  for (int64_t i = 0; i < spec.keys; ++i) {
    keys.push_back(KeyName(first_key + i));
    lengths.push_back((i + 1) * spec.cols / spec.keys - i * spec.cols / spec.keys);
  }
  return {keys, lengths, at::randn({spec.rows, spec.cols})};
}

// Both sides run the same code on the same memory. The operands get their keys separately, as those
// of two modules would. The plain ones carry no autograd state, which wrapping would give them.
template <class Op>
std::unique_ptr<Row> OpRow(const KeyedCase& spec, const std::string& what, bool keeps_keys, Op op) {
  const KeyedTensor a = MakeKeyed(spec);
  const KeyedTensor b = MakeKeyed(spec);
  const auto check = [=] {
    const Tensor result = op(a.clone(), b);
    Require(KeyedTensor::Is(result) == keeps_keys, "the result has the wrong kind");
    Require(!keeps_keys || KeyedTensor(result).keys() == a.keys(), "the result has the wrong keys");
    Require(result.equal(op(a.values().clone(), b.values())), "differs from the plain op");
  };
  return WithOverhead(MakeRow(
      {.ours = what, .baseline = "the op on the plain tensor"}, check, [=] { op(a, b); },
      [op, x = a.values().variable_data(), y = b.values().variable_data()] { op(x, y); }));
}

std::unique_ptr<Row> GetRow(const KeyedCase& spec) {
  const KeyedTensor kt = MakeKeyed(spec);
  const auto ours = [kt, key = kt.keys().back()] { return kt[key]; };
  const auto plain = [x = kt.values(), begin = kt.offset_per_key()[spec.keys - 1],
                      end = spec.cols] { return x.slice(1, begin, end); };
  return WithOverhead(MakeRow(
      {.baseline = "slice at a known offset"},
      [=] { Require(ours().equal(plain()), "differs from the slice"); }, ours, plain));
}

// TorchRec's regroup without FBGEMM, and with the key lookups done beforehand.
class SplitAndCat {
 public:
  SplitAndCat(const std::vector<KeyedTensor>& inputs, std::vector<std::vector<int64_t>> groups)
      : groups_(std::move(groups)) {
    for (const KeyedTensor& input : inputs) {
      values_.push_back(input.values());
      lengths_.push_back(input.length_per_key());
    }
  }

  Tensors operator()() const {
    Tensors blocks;
    for (size_t i = 0; i < values_.size(); ++i) {
      std::ranges::move(values_[i].split_with_sizes(lengths_[i], 1), std::back_inserter(blocks));
    }
    Tensors results;
    for (const std::vector<int64_t>& group : groups_) {
      Tensors parts;
      parts.reserve(group.size());
      for (const int64_t block : group) parts.push_back(blocks[block]);
      results.push_back(at::cat(parts, 1));
    }
    return results;
  }

 private:
  Tensors values_;
  std::vector<std::vector<int64_t>> lengths_;
  std::vector<std::vector<int64_t>> groups_;
};

// The same for keys of one width, with no view for each key.
class CatAndSelect {
 public:
  CatAndSelect(const std::vector<KeyedTensor>& inputs,
               const std::vector<std::vector<int64_t>>& groups)
      : width_(inputs[0].length_per_key()[0]) {
    for (const KeyedTensor& input : inputs) values_.push_back(input.values());
    for (const std::vector<int64_t>& group : groups) groups_.push_back(at::tensor(group));
  }

  Tensors operator()() const {
    const Tensor blocks = at::cat(values_, 1).unflatten(1, {-1, width_});
    Tensors results;
    for (const Tensor& group : groups_) results.push_back(blocks.index_select(1, group).flatten(1));
    return results;
  }

 private:
  int64_t width_;
  Tensors values_;
  Tensors groups_;
};

}  // namespace

const std::vector<std::string>& KeyedOps() {
  static const std::vector<std::string> kOps = {"add",      "mul",      "relu",   "fallback",
                                                "in_place", "clone",    "reduce", "transpose",
                                                "cat",      "to_plain", "get"};
  return kOps;
}

std::unique_ptr<Row> KeyedRow(const std::string& op, const KeyedCase& spec) {
  using T = const Tensor&;
  if (op == "add") return OpRow(spec, "", true, [](T a, T b) { return a + b; });
  if (op == "mul") return OpRow(spec, "", true, [](T a, T b) { return a * b; });
  if (op == "relu") return OpRow(spec, "", true, [](T a, T) { return a.relu(); });
  if (op == "fallback") {
    return OpRow(spec, "neg, through the boxed fallback", true, [](T a, T) { return a.neg(); });
  }
  if (op == "in_place") return OpRow(spec, "add_", true, [](T a, T b) -> T { return a.add_(b); });
  if (op == "clone") return OpRow(spec, "", true, [](T a, T) { return a.clone(); });
  if (op == "reduce") return OpRow(spec, "sum over rows", true, [](T a, T) { return a.sum(0); });
  if (op == "transpose") return OpRow(spec, "", true, [](T a, T) { return a.transpose(0, 1); });
  if (op == "cat") return OpRow(spec, "along rows", true, [](T a, T b) { return at::cat({a, b}); });
  if (op == "to_plain") {
    return OpRow(spec, "softmax over the keys", false, [](T a, T) { return a.softmax(1); });
  }
  Require(op == "get", "unknown op " + op);
  return GetRow(spec);
}

std::unique_ptr<Row> RegroupRow(RegroupMode mode, const KeyedCase& spec, uint64_t seed) {
  const int64_t half = (spec.keys + 1) / 2;
  const int64_t width = spec.cols / spec.keys;
  std::vector<KeyedTensor> keyed = {MakeKeyed({spec.rows, half * width, half})};
  if (const int64_t rest = spec.keys - half; rest > 0) {
    keyed.push_back(MakeKeyed({spec.rows, rest * width, rest}, half));
  }
  const Tensors inputs(keyed.begin(), keyed.end());

  std::vector<int64_t> order(spec.keys);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(seed));
  std::vector<std::vector<int64_t>> positions(keyed.size());
  KeyGroups groups(keyed.size());
  for (int64_t i = 0; i < spec.keys; ++i) {
    positions[i / half].push_back(order[i]);
    groups[i / half].push_back(KeyName(order[i]));
  }

  const SplitAndCat baseline(keyed, positions);
  const CatAndSelect other(keyed, positions);
  const auto make = [&](const char* what, const auto& ours, const auto& split, const auto& select) {
    const auto check = [=] {
      Require(std::ranges::equal(ours(), split(), &Tensor::equal), "differs from split and cat");
      Require(std::ranges::equal(ours(), select(), &Tensor::equal), "differs from index_select");
    };
    const int64_t passes = mode == RegroupMode::kWithBackward ? 2 : 1;
    return WithTunedBaseline(
        MakeRow({.ours = what,
                 .baseline = "split_with_sizes and cat, keys looked up beforehand",
                 .bytes = passes * spec.rows * spec.keys * width * int64_t{sizeof(float)}},
                check, ours, split),
        {{"cat and index_select, keys looked up beforehand", select}});
  };
  if (mode == RegroupMode::kUnplanned) {
    return make("planned in each call", [=] { return Regroup(inputs, groups); }, baseline, other);
  }
  const auto planned = [inputs, plan = RegroupPlan(inputs, groups)] { return plan.Run(inputs); };
  if (mode == RegroupMode::kPlanned) return make("plan reused", planned, baseline, other);

  Tensors grads = planned();
  Tensors leaves;
  for (const KeyedTensor& input : keyed) leaves.push_back(input.values().requires_grad_());
  const auto with_backward = [&](const auto& forward) {
    return [=] { return torch::autograd::grad(forward(), leaves, grads); };
  };
  return make("plan reused, forward and backward", with_backward(planned), with_backward(baseline),
              with_backward(other));
}

}  // namespace recperf::bench
