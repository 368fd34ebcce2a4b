// Calls every public ATen op whose arguments can be made up from its schema, on plain tensors and
// on each kind of wrapper, and compares.

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <set>

#include "lib/core/text.h"
#include "tests/lib/wrappers/test_util.h"

namespace recperf::test {
namespace {

using torch::jit::Stack;
using MakeTensor = std::function<at::Tensor(const at::Tensor&)>;

// Private, backend-specific and backward ops trust their arguments, so made-up ones can crash ATen.
bool IsSwept(const c10::OperatorName& op) {
  if (!op.name.starts_with("aten::")) return false;
  if (op.name.starts_with("aten::_") && !op.name.starts_with("aten::_foreach_")) return false;
  for (const char* part : {"backward", "mkldnn", "cudnn", "miopen", "fbgemm", "quantize", "sparse",
                           "native_", "conv", "_cell", "set_data", "retain", "requires_grad",
                           "batch_norm", "fused_", "qparams", "linalg_ldl", "aten::data"}) {
    if (op.name.find(part) != std::string::npos) return false;
  }
  return true;
}

struct Setting {
  Ints size;
  int64_t key_dim;
  // The value of int arguments, so also the dimension that the op works on.
  int64_t number;
  at::ScalarType dtype;
};

std::optional<c10::IValue> MakeArgument(const c10::Argument& arg, const Setting& setting,
                                        const std::function<at::Tensor(bool is_mask)>& tensor) {
  const std::string type = arg.real_type()->str();
  const bool is_dim = arg.name() == "dim" || arg.name() == "dims";
  if (type == "Tensor") return tensor(arg.name() == "mask" || arg.name() == "condition");
  if (type == "Tensor[]") return std::vector{tensor(false), tensor(false)};
  if (arg.default_value() && !is_dim) return arg.default_value();
  if (arg.name() == "dim1") return 1;
  if (type == "int" || type == "SymInt" || type == "int?") return setting.number;
  if (type.starts_with("int[]") || type.starts_with("SymInt[]")) {
    return is_dim ? Ints{setting.number} : setting.size;
  }
  if (type == "Scalar" || type == "Scalar?") return 2;
  if (type == "float") return 0.5;
  if (type == "bool") return false;
  if (type == "ScalarType") return at::kDouble;
  if (type.ends_with("?")) return c10::IValue();
  return std::nullopt;
}

// The results, followed by the arguments as the op left them, with lists flattened.
struct Outcome {
  std::vector<c10::IValue> values;
  size_t num_results = 0;
  std::string error;
};

void Flatten(const Stack& stack, std::vector<c10::IValue>& values) {
  for (const c10::IValue& value : stack) {
    if (value.isTensorList()) {
      values.insert(values.end(), value.toListRef().begin(), value.toListRef().end());
    } else {
      values.push_back(value);
    }
  }
}

Outcome Call(const c10::OperatorHandle& op, const Setting& setting, const MakeTensor& wrap) {
  at::manual_seed(1);
  const auto tensor = [&](bool is_mask) {
    const at::Tensor x = at::rand(setting.size) * 0.8 + 0.1;
    if (is_mask) return wrap(x > 0.5);
    return wrap(setting.dtype == at::kLong ? (x * 3 + 1).to(at::kLong) : x);
  };
  Outcome outcome;
  Stack args;
  for (const c10::Argument& arg : op.schema().arguments()) {
    const std::optional<c10::IValue> value = MakeArgument(arg, setting, tensor);
    if (!value) return {.error = "unsupported argument"};
    args.push_back(*value);
  }
  Stack stack = args;
  try {
    op.callBoxed(stack);
  } catch (const c10::Error& error) {
    return {.error = error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {.error = error.what()};
  }
  Flatten(stack, outcome.values);
  outcome.num_results = outcome.values.size();
  Flatten(args, outcome.values);
  return outcome;
}

bool Close(const at::Tensor& a, const at::Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() == b.defined();
  return a.sizes() == b.sizes() && a.dtype() == b.dtype() &&
         (a.layout() != at::kStrided || at::allclose(a, b, 1e-5, 1e-6, /*equal_nan=*/true));
}

bool HasUnspecifiedValues(const c10::OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  return name.find("empty") != std::string::npos || name.find("resize") != std::string::npos;
}

bool Mentions(const std::string& error, const c10::OperatorHandle& op) {
  return error.find(op.operator_name().name) != std::string::npos;
}

struct QuietWarnings : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

// Calls check(op, plain outcome) for each op that takes these arguments as plain tensors.
void Sweep(const Setting& setting,
           const std::function<void(const c10::OperatorHandle&, const Outcome&)>& check) {
  QuietWarnings quiet;
  const c10::WarningUtils::WarningHandlerGuard guard(&quiet);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !IsSwept(name)) continue;
    bool has_tensor = false;
    const Outcome plain = Call(*op, setting, [&](const at::Tensor& x) {
      has_tensor = true;
      return x;
    });
    if (!has_tensor || !plain.error.empty()) continue;
    SCOPED_TRACE(StrFormat("{} with number {}", c10::toString(name), setting.number));
    check(*op, plain);
  }
}

// Keys are true if changing block 'a' of the inputs leaves block 'b' of the result alone.
void ExpectTrueKeys(const KeyedTensor& result, const at::Tensor& with_a_changed) {
  ASSERT_EQ(result.keys(), (std::vector<std::string>{"a", "b"}));
  EXPECT_TRUE(Close(result["b"], with_a_changed.narrow(result.key_dim(), 2, 2))) << "wrong keys";
}

struct Counts {
  std::set<std::string> ran;
  std::set<std::string> wrapped;
};

void CheckKeyed(const c10::OperatorHandle& op, const Outcome& plain, const Setting& setting,
                Counts& counts) {
  const Outcome keyed = Call(op, setting, [&](const at::Tensor& x) {
    return KeyedTensor({"a", "b"}, {2, 2}, x, setting.key_dim);
  });
  if (!keyed.error.empty()) {
    EXPECT_TRUE(Mentions(keyed.error, op)) << keyed.error;
    EXPECT_TRUE(op.schema().is_mutable() || keyed.error.find("repeated") != std::string::npos)
        << "every op that changes nothing should be usable: " << keyed.error;
    return;
  }
  const Outcome changed = Call(op, setting, [&](const at::Tensor& x) {
    const at::Tensor a = x.narrow(setting.key_dim, 0, 2);
    a.copy_(a.flatten().roll(1).view_as(a));
    return x;
  });
  counts.ran.insert(op.operator_name().name);
  ASSERT_EQ(keyed.values.size(), plain.values.size());
  for (size_t i = 0; i < plain.values.size() && !HasUnspecifiedValues(op); ++i) {
    if (!plain.values[i].isTensor()) {
      EXPECT_EQ(c10::str(keyed.values[i]), c10::str(plain.values[i]));
      continue;
    }
    const at::Tensor& result = keyed.values[i].toTensor();
    const bool is_keyed = KeyedTensor::Is(result);
    EXPECT_TRUE(
        Close(is_keyed ? KeyedTensor(result).values() : result, plain.values[i].toTensor()));
    if (!is_keyed || i >= plain.num_results || op.schema().is_mutable()) continue;
    counts.wrapped.insert(op.operator_name().name);
    if (changed.error.empty() && !op.hasTag(at::Tag::nondeterministic_seeded)) {
      ExpectTrueKeys(KeyedTensor(result), changed.values[i].toTensor());
    }
  }
}

TEST(OpSweepTest, KeyedTensorsGiveThePlainNumbersAndTrueKeys) {
  Counts counts;
  for (const Setting& setting :
       {Setting{{4, 4}, 1, 0, at::kFloat}, Setting{{4, 4}, 1, 1, at::kFloat},
        Setting{{4, 4}, 0, 1, at::kLong}, Setting{{4, 4, 4}, 1, 2, at::kFloat}}) {
    Sweep(setting, [&](auto& op, auto& plain) { CheckKeyed(op, plain, setting, counts); });
  }
  std::cout << counts.ran.size() << " ops ran; " << counts.wrapped.size() << " kept their keys\n";
  EXPECT_GE(counts.ran.size(), 700);
  EXPECT_GE(counts.wrapped.size(), 250);
}

void CheckShards(const c10::OperatorHandle& op, const Outcome& plain, const Setting& setting,
                 const MakeTensor& wrap, Counts& counts) {
  const Outcome sharded = Call(op, setting, wrap);
  if (!sharded.error.empty()) {
    EXPECT_TRUE(Mentions(sharded.error, op)) << sharded.error;
    return;
  }
  counts.ran.insert(op.operator_name().name);
  const bool comparable = !HasUnspecifiedValues(op) && !op.hasTag(at::Tag::nondeterministic_seeded);
  ASSERT_EQ(sharded.values.size(), plain.values.size());
  for (size_t i = 0; i < plain.values.size(); ++i) {
    if (!plain.values[i].isTensor()) {
      // With no shards there is nothing to differ in.
      if (op.operator_name().name == "aten::equal") continue;
      EXPECT_EQ(c10::str(sharded.values[i]), c10::str(plain.values[i]));
      continue;
    }
    const at::Tensor& result = sharded.values[i].toTensor();
    const at::Tensor& whole = plain.values[i].toTensor();
    EXPECT_EQ(result.sizes(), whole.sizes());
    EXPECT_EQ(result.dtype(), whole.dtype());
    const LocalShardsWrapper local =
        ShardedTensor::Is(result) ? ShardedTensor(result).local() : LocalShardsWrapper(result);
    for (size_t s = 0; comparable && s < local.shards().size(); ++s) {
      EXPECT_TRUE(Close(local.shards()[s], Cut(whole, local.boxes()[s])));
    }
  }
}

TEST(OpSweepTest, ShardsGiveThePlainNumbersOrNameTheOp) {
  const ShardingPlan plan({4, 4},
                          {{{{1, 0}, {3, 3}}, 0}, {{{0, 3}, {4, 1}}, 0}, {{{0, 0}, {1, 3}}, 0}});
  // Every other operand lists its shards in reverse.
  bool reverse = false;
  const MakeTensor local = [&](const at::Tensor& x) {
    std::vector<at::Tensor> shards = Scatter(x, plan, 0).shards();
    std::vector<Ints> offsets = {{1, 0}, {0, 3}, {0, 0}};
    reverse = !reverse;
    if (reverse) {
      std::ranges::reverse(shards);
      std::ranges::reverse(offsets);
    }
    return LocalShardsWrapper(shards, offsets);
  };
  const MakeTensor global = [&](const at::Tensor& x) { return Scatter(x, plan, 0); };
  const MakeTensor empty_rank = [&](const at::Tensor& x) { return Scatter(x, plan, 1); };
  Counts counts[3];
  for (const Setting& setting :
       {Setting{{4, 4}, 0, 1, at::kFloat}, Setting{{4, 4}, 0, 1, at::kLong}}) {
    Sweep(setting, [&](auto& op, auto& plain) {
      CheckShards(op, plain, setting, local, counts[0]);
      CheckShards(op, plain, setting, global, counts[1]);
      CheckShards(op, plain, setting, empty_rank, counts[2]);
    });
  }
  std::cout << counts[0].ran.size() << " ops ran\n";
  EXPECT_GE(counts[0].ran.size(), 300);
  EXPECT_EQ(counts[1].ran, counts[0].ran);
  EXPECT_EQ(counts[2].ran, counts[0].ran);
}

}  // namespace
}  // namespace recperf::test
