#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "lib/wrappers/internal/shard_layout.h"
#include "lib/wrappers/wrapper_key.h"

namespace recperf::internal {

// The TensorImpl of a LocalShardsWrapper, and of a ShardedTensor, which differs only in reporting
// the global size and in keeping its dtype and device when it has no shards.
//
// The Wrap functions REQUIRE alike shards whose sizes are those of the layout.
class ShardsImpl final : public c10::TensorImpl {
 public:
  static at::Tensor WrapLocal(std::vector<at::Tensor> shards, SharedShardLayout layout);
  // `options` counts only if there are no shards.
  static at::Tensor WrapGlobal(std::vector<at::Tensor> shards, SharedShardLayout layout,
                               at::IntArrayRef global_size, at::TensorOptions options);
  // A wrapper of this one's kind, size and layout.
  at::Tensor WrapLike(std::vector<at::Tensor> shards, at::TensorOptions options) const;

  ShardsImpl(std::vector<at::Tensor> shards, SharedShardLayout layout, bool is_global,
             at::IntArrayRef size, at::TensorOptions options);

  bool is_global() const { return is_global_; }
  const SharedShardLayout& shard_layout() const { return layout_; }

  // Throws if a shard no longer has its size, dtype or device.
  const std::vector<at::Tensor>& Shards() const;

  void release_resources() override;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool allow_change) const override;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool allow_change) const override;
  void shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& impl) override;
  const c10::Storage& storage() const override;

 private:
  class Meta;

  const char* tensorimpl_type_name() const override {
    return is_global_ ? "ShardedTensor" : "LocalShardsWrapper";
  }

  inline void MirrorShards();
  // Makes the wrapper's autograd state and the shards' agree.
  void SyncAutograd() const;

  std::vector<at::Tensor> shards_;
  SharedShardLayout layout_;
  bool is_global_;
};

inline ShardsImpl* AsShards(const at::Tensor& tensor) { return AsWrapper<ShardsImpl>(tensor); }

// Throws unless the shards are plain strided tensors of one dtype and device.
void CheckShardsAreAlike(const std::vector<at::Tensor>& shards);

}  // namespace recperf::internal
