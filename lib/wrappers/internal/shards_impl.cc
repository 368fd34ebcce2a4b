#include "lib/wrappers/internal/shards_impl.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/functions/basic_ops.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <mutex>

namespace recperf::internal {
namespace {

constexpr const char* kUseShards =
    "the shards of a LocalShardsWrapper or ShardedTensor own the autograd graph; use shards() for "
    "backward(), hooks and writing gradients";

// libtorch changed the smart pointer that holds a Node.
template <class Node>
void MakeErrorNode(std::shared_ptr<Node>& node) {
  node = std::make_shared<torch::autograd::Error>(kUseShards);
}
template <class Node>
void MakeErrorNode(c10::intrusive_ptr<Node>& node) {
  node = c10::make_intrusive<std::conditional_t<true, torch::autograd::Error, Node>>(kUseShards);
}

}  // namespace

// Answers requires_grad(), grad() and is_leaf() from the shards. libtorch writes some fields with
// no call that could be overridden (set_requires_grad, retain_grad, register_hook), so Sync() looks
// for such writes whenever the wrapper is used.
class ShardsImpl::Meta final : public torch::autograd::AutogradMeta {
 public:
  explicit Meta(const ShardsImpl* owner) : owner_(owner) {}

  bool requires_grad() const override {
    owner_->SyncAutograd();
    return requires_grad_;
  }

  at::Tensor& mutable_grad() override { TORCH_CHECK(false, kUseShards); }

  const at::Tensor& grad() const override {
    std::vector<at::Tensor> grads;
    for (const at::Tensor& shard : owner_->Shards()) {
      if (const at::Tensor& grad = shard.unsafeGetTensorImpl()->grad(); grad.defined()) {
        grads.push_back(grad);
      }
    }
    TORCH_CHECK(grads.empty() || grads.size() == owner_->shards_.size(),
                "only some shards have a gradient; use shards()");
    CheckShardsAreAlike(grads);
    const std::scoped_lock lock(mutex_);
    if (grads.empty()) {
      shard_grads_.reset();
    } else if (!shard_grads_.defined() ||
               !std::ranges::equal(grads, AsShards(shard_grads_)->shards_, &at::Tensor::is_same)) {
      shard_grads_ = owner_->WrapLike(std::move(grads), {});
    }
    return shard_grads_;
  }

  void set_fw_grad(const at::TensorBase& /*grad*/, const at::TensorBase& /*self*/,
                   uint64_t /*level*/, bool /*is_inplace_op*/) override {
    TORCH_CHECK(false, kUseShards);
  }

  // Writes nothing unless something has changed, so threads that only read do not race.
  void Sync(const std::vector<at::Tensor>& shards) {
    if (requires_grad_ != reported_ || retains_grad_ != retained_ || HasHooks()) Push(shards);
    if (shards.empty()) return;
    bool any_requires = false;
    bool any_computed = false;
    for (const at::Tensor& shard : shards) {
      if (shard.unsafeGetTensorImpl()->autograd_meta() == nullptr) continue;
      any_requires |= shard.requires_grad();
      any_computed |= !shard.is_leaf();
    }
    if (any_requires != reported_) requires_grad_ = reported_ = any_requires;
    if (any_computed == (grad_fn_ != nullptr)) return;
    grad_fn_.reset();
    if (any_computed) {
      MakeErrorNode(grad_fn_);
      // The engine checks a gradient against this before it reaches the node.
      grad_fn_->add_input_metadata(at::empty({}, shards[0].options()).expand(owner_->sizes()));
    }
  }

 private:
  bool HasHooks() const { return cpp_hooks_list_ || !hooks_.empty() || post_acc_grad_hooks_; }

  void Push(const std::vector<at::Tensor>& shards) {
    if (requires_grad_ != reported_) {
      reported_ = requires_grad_;
      for (const at::Tensor& shard : shards) shard.set_requires_grad(reported_);
    }
    if (retains_grad_ != retained_) {
      retained_ = retains_grad_;
      for (const at::Tensor& shard : shards) {
        if (shard.requires_grad()) shard.retain_grad();
      }
    }
    if (!HasHooks()) return;
    // Python adds a second hook to the first one's dictionary, where nothing would notice it.
    if (std::exchange(cpp_hooks_list_, nullptr)) hooks_.clear();
    TORCH_CHECK(false, "register_hook: ", kUseShards,
                HasHooks() ? ". This wrapper stays unusable; make a new one" : "");
  }

  const ShardsImpl* owner_;
  // What requires_grad_ and retains_grad_ were after the last Sync().
  bool reported_ = false;
  bool retained_ = false;
  mutable at::Tensor shard_grads_;
};

at::Tensor ShardsImpl::WrapLocal(std::vector<at::Tensor> shards, SharedShardLayout layout) {
  const at::IntArrayRef size = layout->local_size();
  const at::TensorOptions options =
      shards.empty() ? at::device(at::kMeta).dtype(at::kFloat) : shards[0].options();
  return at::detail::make_tensor<ShardsImpl>(std::move(shards), std::move(layout), false, size,
                                             options);
}

at::Tensor ShardsImpl::WrapGlobal(std::vector<at::Tensor> shards, SharedShardLayout layout,
                                  at::IntArrayRef global_size, at::TensorOptions options) {
  if (!shards.empty()) options = shards[0].options();
  return at::detail::make_tensor<ShardsImpl>(std::move(shards), std::move(layout), true,
                                             global_size, options);
}

at::Tensor ShardsImpl::WrapLike(std::vector<at::Tensor> shards, at::TensorOptions options) const {
  return is_global_ ? WrapGlobal(std::move(shards), layout_, sizes(), options)
                    : WrapLocal(std::move(shards), layout_);
}

ShardsImpl::ShardsImpl(std::vector<at::Tensor> shards, SharedShardLayout layout, bool is_global,
                       at::IntArrayRef size, at::TensorOptions options)
    : TensorImpl(kWrapperKeySet.add(options.computeDispatchKey()), options.dtype(),
                 options.device()),
      shards_(std::move(shards)),
      layout_(std::move(layout)),
      is_global_(is_global) {
  RequireWrapperKey();
  MirrorShards();
  set_sizes_contiguous(size);
  auto meta = std::make_unique<Meta>(this);
  meta->Sync(shards_);
  set_autograd_meta(std::move(meta));
}

// Whether it is an inference tensor is up to the shards, not to the current mode.
void ShardsImpl::MirrorShards() {
  if (shards_.empty()) return;
  const c10::TensorImpl& first = *shards_[0].unsafeGetTensorImpl();
  const c10::DispatchKeySet lazy({c10::DispatchKey::Conjugate, c10::DispatchKey::Negative});
  key_set_ = (first.key_set() - lazy) | kWrapperKeySet;
  version_counter_ = first.version_counter();
}

void ShardsImpl::SyncAutograd() const {
  auto* current = static_cast<torch::autograd::AutogradMeta*>(autograd_meta());
  if (current != nullptr && typeid(*current) == typeid(Meta)) {
    return static_cast<Meta*>(current)->Sync(shards_);
  }
  // The torch:: factories give their result an AutogradMeta of their own making, or none.
  TORCH_CHECK(current == nullptr || current->grad_fn_ == nullptr, kUseShards);
  auto meta = std::make_unique<Meta>(this);
  meta->requires_grad_ = current != nullptr && current->requires_grad_;
  TORCH_CHECK(current == nullptr || (current->hooks_.empty() && !current->post_acc_grad_hooks_),
              "register_hook: ", kUseShards);
  meta->Sync(shards_);
  auto& self = const_cast<ShardsImpl&>(*this);
  if (!shards_.empty()) self.version_counter_ = shards_[0].unsafeGetTensorImpl()->version_counter();
  self.set_autograd_meta(std::move(meta));
}

const std::vector<at::Tensor>& ShardsImpl::Shards() const {
  const std::vector<Box>& boxes = layout_->boxes();
  for (size_t i = 0; i < shards_.size(); ++i) {
    const at::Tensor& shard = shards_[i];
    TORCH_CHECK(SameInts(shard.sizes(), boxes[i].size) && shard.dtype() == data_type_ &&
                    shard.device() == *device_opt_,
                "shard ", i, " of this ", tensorimpl_type_name(),
                " was given another size, dtype or device in place");
  }
  SyncAutograd();
  return shards_;
}

void ShardsImpl::release_resources() {
  shards_.clear();
  TensorImpl::release_resources();
}

// The copies keep the shards' own version counters, so autograd still sees writes through them.
c10::intrusive_ptr<c10::TensorImpl> ShardsImpl::shallow_copy_and_detach(
    const c10::VariableVersion& /*version*/, bool /*allow_change*/) const {
  std::vector<at::Tensor> copies;
  copies.reserve(shards_.size());
  for (const at::Tensor& shard : Shards()) copies.push_back(shard.tensor_data());
  return WrapLike(std::move(copies), at::device(device()).dtype(dtype())).getIntrusivePtr();
}

c10::intrusive_ptr<c10::TensorImpl> ShardsImpl::shallow_copy_and_detach(
    c10::VariableVersion&& version, bool allow_change) const {
  return shallow_copy_and_detach(std::as_const(version), allow_change);
}

void ShardsImpl::shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& impl) {
  const ShardsImpl* from = AsShards(at::Tensor(impl));
  TORCH_CHECK(from != nullptr && from->is_global_ == is_global_ && from->sizes() == sizes() &&
                  layout_->SameBoxes(*from->layout_),
              "set_data on a ", tensorimpl_type_name(),
              " needs another with the same shards; use copy_");
  const std::vector<at::Tensor>& own = Shards();
  const std::vector<at::Tensor>& others = from->Shards();
  for (size_t i = 0; i < own.size(); ++i)
    own[i].set_data(others[layout_->PositionIn(*from->layout_, i)]);
  data_type_ = from->data_type_;
  device_opt_ = from->device_opt_;
  key_set_ = from->key_set_;
  MirrorShards();
}

const c10::Storage& ShardsImpl::storage() const {
  TORCH_CHECK(false, "a ", tensorimpl_type_name(), " has no storage of its own; use shards()");
}

void CheckShardsAreAlike(const std::vector<at::Tensor>& shards) {
  for (size_t i = 0; i < shards.size(); ++i) {
    TORCH_CHECK(IsPlainStrided(shards[i]), "shard ", i, " must be a plain strided tensor, not ",
                KindOf(shards[i]));
    TORCH_CHECK(shards[i].dtype() == shards[0].dtype() && shards[i].device() == shards[0].device(),
                "shard ", i, " is ", shards[i].dtype(), " on ", shards[i].device(),
                ", but shard 0 is ", shards[0].dtype(), " on ", shards[0].device());
  }
}

}  // namespace recperf::internal
