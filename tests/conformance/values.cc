#include "tests/conformance/values.h"

#include <algorithm>

#include "lib/core/text.h"

namespace recperf::conformance {
namespace {

using Ints = std::vector<int64_t>;
using Strings = std::vector<std::string>;

constexpr std::pair<at::ScalarType, std::string_view> kDtypes[] = {
    {at::kFloat, "float32"},     {at::kDouble, "float64"}, {at::kHalf, "float16"},
    {at::kBFloat16, "bfloat16"}, {at::kLong, "int64"},     {at::kInt, "int32"},
    {at::kShort, "int16"},       {at::kChar, "int8"},      {at::kByte, "uint8"},
    {at::kBool, "bool"}};

}  // namespace

at::ScalarType DtypeFrom(const Json& name) {
  for (const auto& [dtype, text] : kDtypes) {
    if (name.get<std::string>() == text) return dtype;
  }
  throw BadCase("unknown dtype " + name.dump());
}

at::Tensor VectorFrom(const Json& values, at::ScalarType dtype) {
  if (dtype == at::kLong) return at::tensor(values.get<Ints>(), at::kLong);
  std::vector<double> numbers;
  for (const Json& value : values.get<Json::array_t>()) {
    numbers.push_back(value.is_boolean() ? (value.get<bool>() ? 1 : 0) : value.get<double>());
  }
  return at::tensor(numbers, at::kDouble).to(dtype);
}

at::Tensor TensorFrom(const Json& json) {
  const at::Tensor flat = VectorFrom(json.at("values"), DtypeFrom(json.at("dtype")));
  const auto size = json.at("size").get<Ints>();
  if (c10::multiply_integers(size) != flat.numel()) {
    throw BadCase(StrFormat("{} values for the size {}", flat.numel(), json["size"].dump()));
  }
  return flat.view(size).clone();
}

std::vector<at::Tensor> TensorsFrom(const Json& list) {
  std::vector<at::Tensor> tensors;
  for (const Json& entry : list) tensors.push_back(TensorFrom(entry));
  return tensors;
}

KeyedTensor KeyedFrom(const Json& json) {
  return {json.at("keys").get<Strings>(), json.at("length_per_key").get<Ints>(),
          TensorFrom(json.at("tensor")), json.value("key_dim", int64_t{1})};
}

LocalShardsWrapper ShardsFrom(const Json& json) {
  return {TensorsFrom(json.at("shards")), json.at("offsets").get<std::vector<Ints>>()};
}

KeyedJaggedTensor JaggedFrom(const Json& json) {
  std::optional<at::Tensor> weights;
  if (Has(json, "weights")) weights = VectorFrom(json["weights"], at::kFloat);
  return {json.at("keys").get<Strings>(), VectorFrom(json.at("values"), at::kLong),
          VectorFrom(json.at("lengths"), at::kLong), weights};
}

ShardingOptions PlanFrom(const Json& json) {
  ShardingOptions options{.sharding = ParseSharding(json.at("sharding").get<std::string>()),
                          .rows = json.at("rows").get<int64_t>(),
                          .cols = json.at("cols").get<int64_t>(),
                          .world_size = json.at("world_size").get<int64_t>()};
  if (Has(json, "local_size")) options.local_size = json["local_size"].get<int64_t>();
  if (Has(json, "col_block")) json["col_block"].get_to(options.col_block);
  if (Has(json, "buckets")) json["buckets"].get_to(options.buckets);
  if (Has(json, "memory")) json["memory"].get_to(options.memory);
  return options;
}

Json ToJson(at::ScalarType dtype) {
  for (const auto& [type, text] : kDtypes) {
    if (type == dtype) return text;
  }
  return c10::toString(dtype);
}

Json ValuesToJson(const at::Tensor& tensor) {
  const at::Tensor flat = tensor.detach()
                              .flatten()
                              .to(tensor.is_floating_point() ? at::kDouble : at::kLong)
                              .contiguous();
  const auto list = [&]<class T>(const T* data) {
    return std::vector<T>(data, data + flat.numel());
  };
  if (tensor.is_floating_point()) return list(flat.const_data_ptr<double>());
  return list(flat.const_data_ptr<int64_t>());
}

Json ToJson(const at::Tensor& plain) {
  if (KeyedTensor::Is(plain)) throw BadCase("a result that should be plain has keys");
  return {{"size", plain.sizes().vec()},
          {"dtype", ToJson(plain.scalar_type())},
          {"stride", plain.strides().vec()},
          {"storage_offset", plain.storage_offset()},
          {"values", ValuesToJson(plain)}};
}

Json ToJson(const std::vector<at::Tensor>& plain) {
  Json list = Json::array();
  for (const at::Tensor& tensor : plain) list.push_back(ToJson(tensor));
  return list;
}

Json ToJson(const NamedTensors& plain) {
  Json json = {{"keys", Json::array()}, {"tensors", Json::array()}};
  for (const auto& [key, tensor] : plain) {
    json["keys"].push_back(key);
    json["tensors"].push_back(ToJson(tensor));
  }
  return json;
}

Json ToJson(const KeyedTensor& tensor) {
  return {{"keys", tensor.keys()},
          {"length_per_key", tensor.length_per_key()},
          {"offset_per_key", tensor.offset_per_key()},
          {"key_dim", tensor.key_dim()},
          {"tensor", ToJson(tensor.values())}};
}

Json ToJson(const LocalShardsWrapper& tensor) {
  Json offsets = Json::array();
  for (const Box& box : tensor.boxes()) offsets.push_back(box.offset);
  return {{"size", tensor.sizes().vec()},
          {"dtype", ToJson(tensor.scalar_type())},
          {"shards", ToJson(tensor.shards())},
          {"offsets", offsets}};
}

std::vector<std::string> Differences(const Json& actual, const Json& expected,
                                     const std::string& path) {
  std::vector<std::string> lines;
  const auto add = [&](const Json& a, const Json& b, const std::string& where) {
    std::ranges::move(Differences(a, b, where), std::back_inserter(lines));
  };
  if (expected.is_object() && actual.is_object()) {
    for (const auto& [field, value] : expected.items()) {
      const std::string where = StrFormat("{}.{}", path, field);
      if (!actual.contains(field)) {
        lines.push_back(where + " is not a field that this op gives");
      } else if (field == "values" && actual.contains("dtype") && actual["dtype"] != "int64") {
        // A decimal such as 0.1 stands for the nearest number of the tensor's dtype.
        const at::ScalarType dtype = DtypeFrom(actual["dtype"]);
        const bool rounds = c10::isFloatingType(dtype);
        add(actual[field], ValuesToJson(VectorFrom(value, rounds ? dtype : at::kDouble)), where);
      } else {
        add(actual[field], value, where);
      }
    }
  } else if (expected.is_array() && actual.is_array() && expected.size() == actual.size()) {
    for (size_t i = 0; i < expected.size(); ++i) {
      add(actual[i], expected[i], StrFormat("{}[{}]", path, i));
    }
  } else if (actual != expected) {
    lines.push_back(StrFormat("{} is {}, not {}", path, actual.dump(), expected.dump()));
  }
  return lines;
}

}  // namespace recperf::conformance
