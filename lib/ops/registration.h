// What the registrations for Python share. They use only libtorch's dispatcher and custom classes,
// so librecperf.so depends on no version of Python.

#pragma once

#include <ATen/core/Dict.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/library.h>

#include <string>
#include <utility>

#include "lib/wrappers/wrapper_key.h"

namespace recperf::internal {

using TensorDict = c10::Dict<std::string, at::Tensor>;

// A C++ value as the object of a class in torch.classes.recperf.
template <class T>
struct Object : torch::CustomClassHolder {
  explicit Object(T initial) : value(std::move(initial)) {}
  T value;
};

template <class T>
using Self = c10::intrusive_ptr<Object<T>>;

template <class T>
Self<T> MakeObject(T value) {
  return c10::make_intrusive<Object<T>>(std::move(value));
}

// Defines an op whose kernel sees its arguments as the caller gave them: wrappers are not unwrapped
// first, and autograd records what the kernel calls.
template <class Kernel>
void DefineOp(torch::Library& library, const std::string& schema, const Kernel& kernel) {
  library.def(schema.c_str(), kernel);
  library.impl(schema.substr(0, schema.find('(')).c_str(),
               torch::dispatch(internal::kWrapperKey, kernel));
}

// Whether torch.compile or torch.export is running the caller on fake tensors.
inline bool IsTracing() {
  return c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE)
      .has_value();
}

template <class NamedTensors>
TensorDict ToTensorDict(const NamedTensors& named) {
  TensorDict dict;
  dict.reserve(named.size());
  for (const auto& [name, tensor] : named) dict.insert(name, tensor);
  return dict;
}

}  // namespace recperf::internal
