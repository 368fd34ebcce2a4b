#include "lib/wrappers/sharded_tensor.h"

#include <ATen/ATen.h>

#include <ostream>

#include "lib/copy/carve.h"
#include "lib/core/nvtx.h"
#include "lib/wrappers/boxes.h"
#include "lib/wrappers/internal/shards_impl.h"

namespace recperf {
namespace {

using internal::ShardsImpl;

ShardsImpl& ImplOf(const at::Tensor& tensor) {
  TORCH_CHECK(ShardedTensor::Is(tensor), "expected a ShardedTensor, got ",
              internal::KindOf(tensor));
  return *internal::AsShards(tensor);
}

at::Tensor CheckAndWrap(std::vector<at::Tensor> shards, const internal::SharedShardLayout& layout,
                        at::IntArrayRef global_size, at::TensorOptions options) {
  RECPERF_RANGE("wrappers/sharded/construct");
  const std::vector<Box>& boxes = layout->boxes();
  TORCH_CHECK(shards.size() == boxes.size(), "ShardedTensor: the plan gives this rank ",
              boxes.size(), " shards, not ", shards.size());
  TORCH_CHECK(internal::CheckedVolume(global_size), "ShardedTensor: the global size ", global_size,
              " is impossible");
  internal::CheckShardsAreAlike(shards);
  for (size_t i = 0; i < shards.size(); ++i) {
    TORCH_CHECK(shards[i].sizes() == at::IntArrayRef(boxes[i].size), "ShardedTensor: shard ", i,
                " has size ", shards[i].sizes(), ", but the plan says ",
                internal::Describe(boxes[i]));
    TORCH_CHECK(internal::IsInside(boxes[i], global_size), "ShardedTensor: the shard ",
                internal::Describe(boxes[i]), " is outside the global size ", global_size);
  }
  if (!shards.empty()) {
    const at::Tensor& first = shards[0];
    TORCH_CHECK(!options.has_dtype() || options.dtype() == first.dtype(),
                "ShardedTensor: the shards are ", first.dtype(), ", not ", options.dtype());
    const at::Device device = options.device();
    TORCH_CHECK(!options.has_device() || device == first.device() ||
                    (!device.has_index() && device.type() == first.device().type()),
                "ShardedTensor: the shards are on ", first.device(), ", not ", device);
  }
  return ShardsImpl::WrapGlobal(std::move(shards), layout, global_size, options);
}

at::Tensor WrapLocal(const LocalShardsWrapper& local, at::IntArrayRef global_size,
                     at::TensorOptions options) {
  const std::vector<at::Tensor>& shards = local.shards();
  return CheckAndWrap(shards, internal::AsShards(local)->shard_layout(), global_size, options);
}

}  // namespace

ShardedTensor::ShardedTensor(const ShardingPlan& plan, int64_t rank, std::vector<at::Tensor> shards,
                             at::TensorOptions options)
    : at::Tensor(
          CheckAndWrap(std::move(shards), plan.LayoutOf(rank), plan.global_size(), options)) {}

ShardedTensor::ShardedTensor(const LocalShardsWrapper& local, at::IntArrayRef global_size,
                             at::TensorOptions options)
    : at::Tensor(WrapLocal(local, global_size, options)) {}

ShardedTensor ShardedTensor::Empty(const ShardingPlan& plan, int64_t rank,
                                   at::TensorOptions options) {
  RECPERF_RANGE("wrappers/sharded/empty");
  TORCH_CHECK(options.layout() == at::kStrided && !options.pinned_memory(),
              "ShardedTensor::Empty takes only a dtype, a device and requires_grad");
  std::vector<TensorSpec> specs;
  for (const Box& box : plan.BoxesOf(rank)) {
    specs.push_back({box.size, options.dtype().toScalarType()});
  }
  ShardedTensor tensor(plan, rank, Carve(specs, options.device()), options);
  if (options.requires_grad()) tensor.set_requires_grad(true);
  return tensor;
}

ShardedTensor::ShardedTensor(at::Tensor tensor) : at::Tensor(std::move(tensor)) { ImplOf(*this); }

bool ShardedTensor::Is(const at::Tensor& tensor) {
  const ShardsImpl* impl = internal::AsShards(tensor);
  return impl != nullptr && impl->is_global();
}

const std::vector<at::Tensor>& ShardedTensor::shards() const { return ImplOf(*this).Shards(); }

const std::vector<Box>& ShardedTensor::boxes() const {
  return ImplOf(*this).shard_layout()->boxes();
}

LocalShardsWrapper ShardedTensor::local() const {
  return LocalShardsWrapper(ShardsImpl::WrapLocal(shards(), ImplOf(*this).shard_layout()));
}

std::ostream& operator<<(std::ostream& out, const ShardedTensor& tensor) {
  return out << "ShardedTensor " << tensor.sizes() << " over " << tensor.local();
}

}  // namespace recperf
