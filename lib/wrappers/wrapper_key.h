// What all wrapper tensors have in common: one dispatch key.

#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <typeinfo>

namespace recperf::internal {

// libtorch means this key for its own tests, but it is the only free one above autograd and
// autocast. There a wrapper sees composite ops whole, and the tensors inside it own the autograd
// graph.
inline constexpr c10::DispatchKey kWrapperKey = c10::DispatchKey::TESTING_ONLY_GenericWrapper;
inline constexpr c10::DispatchKeySet kWrapperKeySet(kWrapperKey);
inline constexpr c10::DispatchKeySet kBelowWrapper(c10::DispatchKeySet::FULL_AFTER, kWrapperKey);

// Nothing reserves the key for us. Throws if a library that was loaded earlier has taken it.
void RequireWrapperKey();

inline bool HasWrapperKey(const at::Tensor& tensor) {
  return (tensor.key_set().raw_repr() & kWrapperKeySet.raw_repr()) != 0;
}

// The tensor's TensorImpl if it is an `Impl`, else null. The key alone proves nothing: other
// libraries' wrappers copy the keys of what they wrap.
template <class Impl>
Impl* AsWrapper(const at::Tensor& tensor) {
  c10::TensorImpl* impl = tensor.unsafeGetTensorImpl();
  return HasWrapperKey(tensor) && typeid(*impl) == typeid(Impl) ? static_cast<Impl*>(impl)
                                                                : nullptr;
}

// Whether a wrapper can hold the tensor.
inline bool IsPlainStrided(const at::Tensor& tensor) {
  // Those of torch.func's functionalize have a storage, but no memory.
  return tensor.defined() && !HasWrapperKey(tensor) &&
         !tensor.key_set().has(c10::DispatchKey::Functionalize) &&
         tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized() &&
         tensor.has_storage();
}

inline bool SameInts(at::IntArrayRef a, at::IntArrayRef b) {
  // For a few elements this beats operator==, which calls memcmp.
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

// For messages: "a KeyedTensor", "a plain tensor" and so on.
std::string_view KindOf(const at::Tensor& tensor);

}  // namespace recperf::internal
