#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <cstddef>

#include "lib/wrappers/key_layout.h"
#include "lib/wrappers/wrapper_key.h"

namespace recperf::internal {

// The TensorImpl of a KeyedTensor. It mirrors the storage, sizes and version counter of its values.
//
// It also mirrors their autograd state, in an AutogradMeta of its own (keyed_autograd.cc). Most
// results never need one, so this "linking" waits until either side has one or the values are
// handed out.
class KeyedImpl final : public c10::TensorImpl {
 public:
  // REQUIRES: IsPlainStrided(values) and values.size(key_dim) == layout.total_length().
  static at::Tensor Wrap(at::Tensor&& values, const KeyLayout& layout, int64_t key_dim) {
    return at::detail::make_tensor<KeyedImpl>(std::move(values), layout, key_dim);
  }

  KeyedImpl(at::Tensor&& values, KeyLayout layout, int64_t key_dim);
  ~KeyedImpl() override;

  const KeyLayout& key_layout() const { return layout_; }
  int64_t key_dim() const { return key_dim_; }
  bool SameLayout(const KeyedImpl& other) const {
    return layout_ == other.layout_ && key_dim_ == other.key_dim_;
  }

  // Throws if the values no longer have the shape and storage that the wrapper reports.
  const at::Tensor& Values() {
    SyncAutograd();
    return CheckedValues();
  }

  // Cheaper than Values(). REQUIRES: the caller neither changes, views nor returns the tensor.
  const at::Tensor& ReadOnlyValues() {
    return !linked_.load(std::memory_order_acquire) && autograd_meta() == nullptr ? values_
                                                                                  : Values();
  }

  // Links the two, and brings what has changed on one side to the other.
  void SyncAutograd();

  void release_resources() override;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool allow_change) const override;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool allow_change) const override;
  void shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& impl) override;

 private:
  class Meta;

  const char* tensorimpl_type_name() const override { return "KeyedTensor"; }

  C10_ALWAYS_INLINE const at::Tensor& CheckedValues() const {
    const c10::TensorImpl& inner = *values_.unsafeGetTensorImpl();
    if (!SameInts(inner.sizes(), sizes_and_strides_.sizes_arrayref()) ||
        !SameInts(inner.strides(), sizes_and_strides_.strides_arrayref()) ||
        !inner.unsafe_storage().is_alias_of(storage_) ||
        inner.storage_offset() != storage_offset_ || inner.dtype() != data_type_) {
      FailAsStale();
    }
    return values_;
  }

  [[noreturn]] static void FailAsStale();
  inline void MirrorValues();
  // REQUIRES: no other thread is linking it.
  void Link();
  void Unlink() {
    if (linked_.load(std::memory_order_relaxed)) set_autograd_meta(nullptr);
  }

  at::Tensor values_;
  KeyLayout layout_;
  int64_t key_dim_;
  std::atomic<bool> linked_ = false;
  // An allocation for the Meta would make wrapping a tensor half as slow again.
  alignas(void*) std::byte meta_memory_[288];
};

inline KeyedImpl* AsKeyed(const at::Tensor& tensor) { return AsWrapper<KeyedImpl>(tensor); }

// Whether the autograd engine is running a backward pass on this thread.
bool InBackwardPass();

}  // namespace recperf::internal
