#include "lib/wrappers/internal/keyed_impl.h"

#include <torch/csrc/autograd/graph_task.h>

#include <utility>

namespace recperf::internal {

// With no autograd keys, the base constructor allocates no version counter of its own.
KeyedImpl::KeyedImpl(at::Tensor&& values, KeyLayout layout, int64_t key_dim)
    : TensorImpl(VIEW, c10::Storage(values.unsafeGetTensorImpl()->unsafe_storage()), kWrapperKeySet,
                 values.dtype()),
      values_(std::move(values)),
      layout_(std::move(layout)),
      key_dim_(key_dim) {
  MirrorValues();
  if (values_.unsafeGetTensorImpl()->autograd_meta() != nullptr || values_.use_count() > 1) Link();
}

void KeyedImpl::MirrorValues() {
  const c10::TensorImpl& inner = *values_.unsafeGetTensorImpl();
  copy_generic_tensor_metadata(&inner, this);
  key_set_ = inner.key_set() | kWrapperKeySet;
  version_counter_ = inner.version_counter();
}

KeyedImpl::~KeyedImpl() { Unlink(); }

void KeyedImpl::release_resources() {
  Unlink();
  values_.reset();
  TensorImpl::release_resources();
}

void KeyedImpl::FailAsStale() {
  TORCH_CHECK(false,
              "the values of this KeyedTensor were given another shape or storage in place, so its "
              "keys no longer describe them");
}

c10::intrusive_ptr<c10::TensorImpl> KeyedImpl::shallow_copy_and_detach(
    const c10::VariableVersion& version, bool allow_change) const {
  at::Tensor copy(
      CheckedValues().unsafeGetTensorImpl()->shallow_copy_and_detach(version, allow_change));
  return c10::make_intrusive<KeyedImpl>(std::move(copy), layout_, key_dim_);
}

c10::intrusive_ptr<c10::TensorImpl> KeyedImpl::shallow_copy_and_detach(
    c10::VariableVersion&& version, bool allow_change) const {
  return shallow_copy_and_detach(std::as_const(version), allow_change);
}

void KeyedImpl::shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& impl) {
  KeyedImpl* from = AsKeyed(at::Tensor(impl));
  TORCH_CHECK(from != nullptr && SameLayout(*from),
              "set_data on a KeyedTensor needs another with the same keys; use copy_");
  Values().set_data(from->Values());
  storage_ = values_.storage();
  MirrorValues();
  SyncAutograd();
}

bool InBackwardPass() { return torch::autograd::get_current_graph_task_id() != -1; }

}  // namespace recperf::internal
