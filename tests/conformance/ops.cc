#include "tests/conformance/ops.h"

#include <algorithm>
#include <functional>
#include <map>

#include "lib/checkpoint/checkpoint.h"
#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/keyed_tbe.h"
#include "lib/wrappers/regroup.h"

namespace recperf::conformance {
namespace {

using Ints = std::vector<int64_t>;
using Strings = std::vector<std::string>;
using Op = std::function<Json(const Json& input)>;

std::vector<at::Tensor> KeyedInputs(const Json& input) {
  std::vector<at::Tensor> inputs;
  for (const Json& entry : input.at("kts")) inputs.push_back(KeyedFrom(entry));
  return inputs;
}

Json GetItem(const Json& input) {
  const KeyedTensor kt = KeyedFrom(input.at("kt"));
  const at::Tensor view = kt[input.at("key").get<std::string>()];
  Json result = ToJson(view);
  result["aliases_input"] = view.is_alias_of(kt.values());
  return result;
}

Json Aten(const Json& input) {
  using Inputs = const std::vector<at::Tensor>&;
  const std::map<std::string, std::function<at::Tensor(Inputs)>> ops = {
      {"clone", [](Inputs x) { return x.at(0).clone(); }},
      {"detach", [](Inputs x) { return x.at(0).detach(); }},
      {"to_dtype", [&](Inputs x) { return x.at(0).to(DtypeFrom(input.at("dtype"))); }},
      {"add", [](Inputs x) { return x.at(0) + x.at(1); }},
      {"mul", [](Inputs x) { return x.at(0) * x.at(1); }},
      {"transpose", [&](Inputs x) {
         const auto dims = input.at("dims").get<Ints>();
         return x.at(0).transpose(dims.at(0), dims.at(1));
       }}};
  const auto op = ops.find(input.at("name").get<std::string>());
  if (op == ops.end()) throw BadCase("unknown ATen op " + input["name"].dump());
  const std::vector<at::Tensor> inputs = KeyedInputs(input);
  const at::Tensor output = op->second(inputs);
  if (!KeyedTensor::Is(output)) throw BadCase("the result has lost its keys");
  Json result = ToJson(KeyedTensor(output));
  result["aliases_input"] = output.is_alias_of(inputs[0]);
  return result;
}

using ShardsOp = std::function<at::Tensor(const LocalShardsWrapper& self, const Json& input)>;

Op OnShards(const ShardsOp& op) {
  return [op](const Json& input) {
    const LocalShardsWrapper self = ShardsFrom(input.at("self"));
    const at::Tensor output = op(self, input);
    if (!LocalShardsWrapper::Is(output)) throw BadCase("the result is no LocalShardsWrapper");
    const LocalShardsWrapper wrapper(output);
    const auto requires_grad = [](const LocalShardsWrapper& w) {
      return std::ranges::any_of(w.shards(), [](const at::Tensor& t) { return t.requires_grad(); });
    };
    Json result = ToJson(wrapper);
    result["aliases_input"] =
        std::ranges::find_first_of(wrapper.shards(), self.shards(), &at::Tensor::is_alias_of) !=
        wrapper.shards().end();
    result["result_shards_require_grad"] = requires_grad(wrapper);
    result["input_shards_require_grad"] = requires_grad(self);
    return result;
  };
}

Json WriteItemsOf(const Json& input) {
  const ShardedTensor owner(ShardsFrom(input.at("self")), input.at("global_size").get<Ints>());
  Json items = Json::array();
  for (const WriteItem& item : WriteItems({{"table", owner}})) {
    items.push_back({{"offset", item.box.offset},
                     {"size", item.box.size},
                     {"global_size", item.global_size},
                     {"dtype", ToJson(item.dtype)}});
  }
  return {{"items", items}};
}

Json PlanShards(const Json& input) {
  const ShardingPlan plan(PlanFrom(input));
  Json result = {{"sizes", Json::array()}, {"offsets", Json::array()}};
  for (const ShardingPlan::Shard& shard : plan.shards()) {
    result["sizes"].push_back(shard.box.size);
    result["offsets"].push_back(shard.box.offset);
  }
  return result;
}

Json EmptyRank(const Json& input) {
  const ShardingPlan plan(PlanFrom(input));
  int64_t rank = 0;
  while (!plan.BoxesOf(rank).empty()) ++rank;
  const ShardedTensor view = ShardedTensor::Empty(plan, rank);
  return {{"size", view.sizes().vec()},
          {"stride", view.strides().vec()},
          {"local_size", view.local().sizes().vec()},
          {"local_shard_count", view.shards().size()}};
}

Json DescribeJagged(const Json& input) {
  const KeyedJaggedTensor kjt = JaggedFrom(input.at("kjt"));
  return {{"batch", kjt.batch_size()},
          {"offsets", ValuesToJson(kjt.offsets())},
          {"length_per_key", kjt.length_per_key()},
          {"offset_per_key", kjt.offset_per_key()}};
}

Json GetJagged(const Json& input) {
  const JaggedTensor one = JaggedFrom(input.at("kjt"))[input.at("key").get<std::string>()];
  return {{"values", ValuesToJson(one.values)},
          {"lengths", ValuesToJson(one.lengths)},
          {"offsets", ValuesToJson(one.offsets)},
          {"weights", one.weights ? ValuesToJson(*one.weights) : Json()}};
}

Json Lookup(const Json& input) {
  TbeConfig config;
  Strings features;
  std::vector<at::Tensor> weights;
  for (const Json& table : input.at("tables")) {
    const std::string pooling = Has(table, "pooling") ? table["pooling"].get<std::string>() : "sum";
    if (pooling != "sum" && pooling != "mean") throw BadCase("unknown pooling " + pooling);
    for (std::string& feature : table.at("features").get<Strings>()) {
      features.push_back(std::move(feature));
      config.feature_table_map.push_back(std::ssize(config.tables));
    }
    const at::Tensor& weight = weights.emplace_back(TensorFrom(table.at("weight")));
    config.tables.push_back({weight.size(0), weight.size(1), table.at("name").get<std::string>(),
                             pooling == "mean" ? Pooling::kMean : Pooling::kSum});
  }
  DenseTbe tbe(config, Pages::kDefault);
  for (int64_t t = 0; t < std::ssize(weights); ++t) tbe.table(t).copy_(weights[t]);
  return ToJson(KeyedTbe(tbe, features).Forward(JaggedFrom(input.at("kjt"))));
}

std::map<std::string, Op> AllOps() {
  using In = const Json&;
  using Self = const LocalShardsWrapper&;
  return {
      {"kt.construct", [](In in) { return ToJson(KeyedFrom(in.at("kt"))); }},
      {"kt.getitem", GetItem},
      {"kt.to_dict", [](In in) { return ToJson(KeyedFrom(in.at("kt")).ToDict()); }},
      {"kt.from_tensor_list",
       [](In in) {
         return ToJson(KeyedTensor::FromTensorList(in.at("keys").get<Strings>(),
                                                   TensorsFrom(in.at("tensors")),
                                                   in.value("key_dim", int64_t{1})));
       }},
      {"kt.regroup",
       [](In in) {
         return Json{
             {"tensors", ToJson(Regroup(KeyedInputs(in), in.at("groups").get<KeyGroups>()))}};
       }},
      {"kt.regroup_as_dict",
       [](In in) {
         return ToJson(RegroupAsDict(KeyedInputs(in), in.at("groups").get<KeyGroups>(),
                                     in.at("names").get<Strings>()));
       }},
      {"kt.aten", Aten},
      {"lsw.construct", OnShards([](Self self, In) { return self; })},
      {"lsw.clone", OnShards([](Self self, In) { return self.clone(); })},
      {"lsw.zeros_like", OnShards([](Self self, In) { return at::zeros_like(self); })},
      {"lsw.empty_like", OnShards([](Self self, In) { return at::empty_like(self); })},
      {"lsw.detach", OnShards([](Self self, In) {
         for (const at::Tensor& shard : self.shards()) shard.set_requires_grad(true);
         return self.detach();
       })},
      {"lsw.copy_", OnShards([](Self self, In in) {
         self.copy_(ShardsFrom(in.at("other")));
         return self;
       })},
      {"lsw.add", OnShards([](Self self, In in) { return self + ShardsFrom(in.at("other")); })},
      {"lsw.to_dtype",
       OnShards([](Self self, In in) { return self.to(DtypeFrom(in.at("dtype"))); })},
      {"lsw.view", OnShards([](Self self, In in) { return self.view(in.at("size").get<Ints>()); })},
      {"lsw.equal",
       [](In in) {
         return Json{{"result", at::equal(ShardsFrom(in.at("self")), ShardsFrom(in.at("other")))}};
       }},
      {"lsw.write_items", WriteItemsOf},
      {"plan.shards", PlanShards},
      {"dtensor.empty", EmptyRank},
      {"kjt.describe", DescribeJagged},
      {"kjt.getitem", GetJagged},
      {"kjt.lookup", Lookup},
  };
}

// Only the library's own exceptions count as the expected error.
std::vector<std::string> Judge(const Json& test_case) {
  static const std::map<std::string, Op> kOps = AllOps();
  const auto op = kOps.find(test_case.at("op").get<std::string>());
  if (op == kOps.end()) throw BadCase("unknown op " + test_case["op"].dump());
  const Json& expected = test_case.at("expected");
  if (expected != "error" && (!expected.is_object() || expected.empty())) {
    throw BadCase("`expected` must be \"error\" or an object with fields");
  }
  Json actual;
  std::optional<std::string> error;
  try {
    actual = op->second(test_case.at("input"));
  } catch (const c10::Error& thrown) {
    error = thrown.what_without_backtrace();
  } catch (const InputError& thrown) {
    error = thrown.what();
  }
  if (expected == "error") return error ? Strings() : Strings{"no error, but " + actual.dump()};
  return error ? Strings{"failed: " + *error} : Differences(actual, expected);
}

}  // namespace

std::vector<std::string> RunCase(const Json& test_case) {
  try {
    return Judge(test_case);
  } catch (const std::exception& error) {
    return {std::string("cannot be run: ") + error.what()};
  }
}

}  // namespace recperf::conformance
