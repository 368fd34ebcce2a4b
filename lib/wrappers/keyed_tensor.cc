#include "lib/wrappers/keyed_tensor.h"

#include <ATen/ATen.h>

#include <ostream>

#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/wrappers/internal/keyed_impl.h"

namespace recperf {
namespace {

using internal::KeyedImpl;

KeyedImpl& ImplOf(const at::Tensor& tensor) {
  KeyedImpl* impl = internal::AsKeyed(tensor);
  TORCH_CHECK(impl != nullptr, "expected a KeyedTensor, got ", internal::KindOf(tensor));
  return *impl;
}

int64_t NormalKeyDim(int64_t key_dim, int64_t dims) {
  TORCH_CHECK(key_dim >= -dims && key_dim < dims, "KeyedTensor: key_dim ", key_dim,
              " is out of range for a tensor of ", dims, " dimensions");
  return key_dim < 0 ? key_dim + dims : key_dim;
}

at::Tensor CheckAndWrap(const KeyLayout& layout, at::Tensor values, int64_t key_dim) {
  RECPERF_RANGE("wrappers/keyed/construct");
  internal::RequireWrapperKey();
  TORCH_CHECK(internal::IsPlainStrided(values),
              "KeyedTensor: the values must be a plain strided tensor, not ",
              internal::KindOf(values));
  key_dim = NormalKeyDim(key_dim, values.dim());
  TORCH_CHECK(layout.total_length() == values.size(key_dim), "KeyedTensor: the lengths of ",
              layout.ToString(), " sum to ", layout.total_length(), ", but dimension ", key_dim,
              " of the values ", values.sizes(), " is ", values.size(key_dim));
  return KeyedImpl::Wrap(std::move(values), layout, key_dim);
}

}  // namespace

KeyedTensor::KeyedTensor(std::vector<std::string> keys, std::vector<int64_t> length_per_key,
                         at::Tensor values, int64_t key_dim)
    : KeyedTensor(KeyLayout(std::move(keys), std::move(length_per_key)), std::move(values),
                  key_dim) {}

KeyedTensor::KeyedTensor(const KeyLayout& layout, at::Tensor values, int64_t key_dim)
    : at::Tensor(CheckAndWrap(layout, std::move(values), key_dim)) {}

KeyedTensor::KeyedTensor(at::Tensor tensor) : at::Tensor(std::move(tensor)) { ImplOf(*this); }

bool KeyedTensor::Is(const at::Tensor& tensor) { return internal::AsKeyed(tensor) != nullptr; }

KeyedTensor KeyedTensor::FromTensorList(std::vector<std::string> keys, at::TensorList tensors,
                                        int64_t key_dim) {
  RECPERF_RANGE("wrappers/keyed/from_tensor_list");
  TORCH_CHECK(!tensors.empty() && keys.size() == tensors.size(),
              "FromTensorList needs one tensor per key and at least one key, got ", keys.size(),
              " keys and ", tensors.size(), " tensors");
  std::vector<int64_t> lengths;
  lengths.reserve(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    TORCH_CHECK(internal::IsPlainStrided(tensors[i]), "FromTensorList: key ", Quoted(keys[i]),
                " needs a plain strided tensor, not ", internal::KindOf(tensors[i]));
    TORCH_CHECK(tensors[i].dim() == tensors[0].dim(), "FromTensorList: key ", Quoted(keys[i]),
                " has size ", tensors[i].sizes(), ", but the first key has ", tensors[0].sizes());
    lengths.push_back(tensors[i].size(NormalKeyDim(key_dim, tensors[i].dim())));
  }
  const KeyLayout layout(std::move(keys), std::move(lengths));
  return {layout, at::cat(tensors, key_dim), key_dim};
}

const KeyLayout& KeyedTensor::key_layout() const { return ImplOf(*this).key_layout(); }

int64_t KeyedTensor::key_dim() const { return ImplOf(*this).key_dim(); }

at::Tensor KeyedTensor::values() const { return ImplOf(*this).Values(); }

at::Tensor KeyedTensor::operator[](std::string_view key) const {
  RECPERF_RANGE("wrappers/keyed/get");
  KeyedImpl& impl = ImplOf(*this);
  const KeyLayout& layout = impl.key_layout();
  const std::optional<size_t> i = layout.Find(key);
  TORCH_CHECK(i, "KeyedTensor: no key ", Quoted(key), " in ", layout.ToString());
  const std::vector<int64_t>& offsets = layout.offset_per_key();
  return impl.Values().slice(impl.key_dim(), offsets[*i], offsets[*i + 1]);
}

NamedTensors KeyedTensor::ToDict() const {
  RECPERF_RANGE("wrappers/keyed/to_dict");
  KeyedImpl& impl = ImplOf(*this);
  const at::Tensor& plain = impl.Values();
  const std::vector<std::string>& names = keys();
  const std::vector<int64_t>& offsets = offset_per_key();
  NamedTensors views;
  views.reserve(names.size());
  // Not split_with_sizes: autograd forbids in-place ops on the views that it returns.
  for (size_t i = 0; i < names.size(); ++i) {
    views.emplace_back(names[i], plain.slice(impl.key_dim(), offsets[i], offsets[i + 1]));
  }
  return views;
}

std::ostream& operator<<(std::ostream& out, const KeyedTensor& tensor) {
  return out << "KeyedTensor " << tensor.key_layout().ToString() << " on dimension "
             << tensor.key_dim() << "\n"
             << tensor.values();
}

}  // namespace recperf
