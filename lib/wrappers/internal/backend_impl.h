#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

#include "lib/wrappers/backend_tensor.h"
#include "lib/wrappers/wrapper_key.h"

namespace recperf::internal {

struct BackendView {
  std::shared_ptr<const RowBackend> backend;
  at::ScalarType dtype;
  bool unbounded;
  Box part;  // of the backend
  std::vector<int64_t> global_size;
  std::vector<int64_t> global_offset;
};

class BackendImpl final : public c10::TensorImpl {
 public:
  explicit BackendImpl(BackendView view)
      : TensorImpl(kWrapperKeySet.add(c10::DispatchKey::CPU), c10::scalarTypeToTypeMeta(view.dtype),
                   at::Device(at::kCPU)),
        view_(std::move(view)) {
    set_sizes_contiguous(view_.part.size);
    set_storage_access_should_throw();
  }

  const BackendView& view() const { return view_; }

  void release_resources() override {
    TensorImpl::release_resources();
    view_.backend.reset();
  }

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& /*version*/,
                                                         bool /*allow_change*/) const override {
    return c10::make_intrusive<BackendImpl>(view_);
  }
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& /*version*/,
                                                         bool /*allow_change*/) const override {
    return c10::make_intrusive<BackendImpl>(view_);
  }
  void shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& /*impl*/) override {
    TORCH_CHECK(false, "set_data is not supported on a BackendTensor; use copy_");
  }

 private:
  const char* tensorimpl_type_name() const override { return "BackendTensor"; }

  BackendView view_;
};

inline BackendImpl* AsBackend(const at::Tensor& tensor) { return AsWrapper<BackendImpl>(tensor); }

}  // namespace recperf::internal
