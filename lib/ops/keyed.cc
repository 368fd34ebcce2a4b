// KeyedTensor, regrouping and KeyedJaggedTensor for Python. See docs/python.md.

#include "lib/ops/keyed.h"

#include <ATen/core/Tensor.h>
#include <torch/custom_class.h>
#include <torch/library.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/ops/registration.h"
#include "lib/wrappers/keyed_jagged_tensor.h"
#include "lib/wrappers/keyed_tensor.h"
#include "lib/wrappers/regroup.h"

namespace recperf::internal {
namespace {

using Names = std::vector<std::string>;
using Dtype = std::optional<at::ScalarType>;
using torch::arg;

void RefuseTracing() {
  TORCH_CHECK_NOT_IMPLEMENTED(
      !IsTracing(),
      "the keys of a KeyedTensor cannot be set or read under torch.compile or torch.export, which "
      "trace tensors without keys. Make the KeyedTensor outside and pass it in, and take a key's "
      "block with narrow() and keyed_offset_per_key(), read beforehand. See docs/python.md");
}

KeyedTensor Keyed(const at::Tensor& tensor) {
  RefuseTracing();
  return KeyedTensor(tensor);
}

void DefineKeyedTensor(torch::Library& library) {
  DefineOp(library,
           "keyed_tensor(str[] keys, int[] length_per_key, Tensor(a) values, int key_dim=1) -> "
           "Tensor(a)",
           [](Names keys, std::vector<int64_t> lengths, const at::Tensor& values,
              int64_t key_dim) -> at::Tensor {
             RefuseTracing();
             return KeyedTensor(std::move(keys), std::move(lengths), values, key_dim);
           });
  DefineOp(library, "keyed_from_tensor_list(str[] keys, Tensor[] tensors, int key_dim=1) -> Tensor",
           [](Names keys, at::TensorList tensors, int64_t key_dim) -> at::Tensor {
             RefuseTracing();
             return KeyedTensor::FromTensorList(std::move(keys), tensors, key_dim);
           });
  DefineOp(library, "is_keyed_tensor(Tensor tensor) -> bool", [](const at::Tensor& tensor) {
    RefuseTracing();
    return KeyedTensor::Is(tensor);
  });
  DefineOp(library, "keyed_keys(Tensor keyed) -> str[]",
           [](const at::Tensor& keyed) { return Keyed(keyed).keys(); });
  DefineOp(library, "keyed_length_per_key(Tensor keyed) -> int[]",
           [](const at::Tensor& keyed) { return Keyed(keyed).length_per_key(); });
  DefineOp(library, "keyed_offset_per_key(Tensor keyed) -> int[]",
           [](const at::Tensor& keyed) { return Keyed(keyed).offset_per_key(); });
  DefineOp(library, "keyed_key_dim(Tensor keyed) -> int",
           [](const at::Tensor& keyed) { return Keyed(keyed).key_dim(); });
  DefineOp(library, "keyed_values(Tensor(a) keyed) -> Tensor(a)",
           [](const at::Tensor& keyed) { return Keyed(keyed).values(); });
  DefineOp(library, "keyed_get(Tensor(a) keyed, str key) -> Tensor(a)",
           [](const at::Tensor& keyed, std::string_view key) { return Keyed(keyed)[key]; });
  DefineOp(library, "keyed_to_dict(Tensor keyed) -> Dict(str, Tensor)",
           [](const at::Tensor& keyed) { return ToTensorDict(Keyed(keyed).ToDict()); });
}

void DefineRegroup(torch::Library& library) {
  DefineOp(library, "regroup(Tensor[] inputs, str[][] groups, ScalarType? dtype=None) -> Tensor[]",
           [](at::TensorList inputs, const KeyGroups& groups, Dtype dtype) {
             RefuseTracing();
             return Regroup(inputs, groups, dtype);
           });
  DefineOp(library,
           "regroup_as_dict(Tensor[] inputs, str[][] groups, str[] names, ScalarType? dtype=None) "
           "-> Dict(str, Tensor)",
           [](at::TensorList inputs, const KeyGroups& groups, const Names& names, Dtype dtype) {
             RefuseTracing();
             return ToTensorDict(RegroupAsDict(inputs, groups, names, dtype));
           });
  library.class_<Object<RegroupPlan>>("RegroupPlan")
      .def(torch::init([](const std::vector<at::Tensor>& inputs, const KeyGroups& groups) {
             return MakeObject(RegroupPlan(inputs, groups));
           }),
           "", {arg("inputs"), arg("groups")})
      .def("run",
           [](const Self<RegroupPlan>& self, const std::vector<at::Tensor>& inputs, Dtype dtype) {
             RefuseTracing();
             return self->value.Run(inputs, dtype);
           },
           "", {arg("inputs"), arg("dtype") = arg::none()});
}

void DefineKeyedJaggedTensor(torch::Library& library) {
  using Batch = Self<KeyedJaggedTensor>;
  using Optional = std::optional<at::Tensor>;
  library.class_<Object<KeyedJaggedTensor>>("KeyedJaggedTensor")
      .def(torch::init([](Names keys, at::Tensor values, const Optional& lengths, Optional weights,
                          const Optional& offsets) {
             TORCH_CHECK(lengths.has_value() != offsets.has_value(),
                         "KeyedJaggedTensor: give either lengths or offsets");
             if (offsets) {
               return MakeObject(KeyedJaggedTensor::FromOffsets(std::move(keys), std::move(values),
                                                                *offsets, std::move(weights)));
             }
             return MakeObject(KeyedJaggedTensor(std::move(keys), std::move(values), *lengths,
                                                 std::move(weights)));
           }),
           "",
           {arg("keys"), arg("values"), arg("lengths") = arg::none(), arg("weights") = arg::none(),
            arg("offsets") = arg::none()})
      .def("keys", [](const Batch& self) { return self->value.keys(); })
      .def("length_per_key", [](const Batch& self) { return self->value.length_per_key(); })
      .def("offset_per_key", [](const Batch& self) { return self->value.offset_per_key(); })
      .def("batch_size", [](const Batch& self) { return self->value.batch_size(); })
      .def("values", [](const Batch& self) { return self->value.values(); })
      .def("lengths", [](const Batch& self) { return self->value.lengths(); })
      .def("offsets", [](const Batch& self) { return self->value.offsets(); })
      .def("weights", [](const Batch& self) { return self->value.weights(); })
      .def("__getitem__", [](const Batch& self, std::string key) {
        JaggedTensor bags = self->value[key];
        return MakeObject(KeyedJaggedTensor({std::move(key)}, std::move(bags.values),
                                            std::move(bags.lengths), std::move(bags.weights)));
      });
}

}  // namespace

void DefineKeyed(torch::Library& library) {
  DefineKeyedTensor(library);
  DefineRegroup(library);
  DefineKeyedJaggedTensor(library);
}

}  // namespace recperf::internal
