#include "lib/wrappers/local_shards_wrapper.h"

#include <ATen/ATen.h>

#include <ostream>

#include "lib/core/nvtx.h"
#include "lib/wrappers/boxes.h"
#include "lib/wrappers/internal/shards_impl.h"

namespace recperf {
namespace {

using internal::ShardsImpl;

ShardsImpl& ImplOf(const at::Tensor& tensor) {
  TORCH_CHECK(LocalShardsWrapper::Is(tensor), "expected a LocalShardsWrapper, got ",
              internal::KindOf(tensor));
  return *internal::AsShards(tensor);
}

at::Tensor CheckAndWrap(std::vector<at::Tensor> shards, std::vector<std::vector<int64_t>> offsets) {
  RECPERF_RANGE("wrappers/shards/construct");
  TORCH_CHECK(shards.size() == offsets.size(), "LocalShardsWrapper: there are ", shards.size(),
              " shards but ", offsets.size(), " offsets");
  internal::CheckShardsAreAlike(shards);
  std::vector<Box> boxes;
  boxes.reserve(shards.size());
  for (size_t i = 0; i < shards.size(); ++i) {
    boxes.push_back({std::move(offsets[i]), shards[i].sizes().vec()});
  }
  return ShardsImpl::WrapLocal(std::move(shards),
                               std::make_shared<internal::ShardLayout>(std::move(boxes)));
}

}  // namespace

LocalShardsWrapper::LocalShardsWrapper(std::vector<at::Tensor> shards,
                                       std::vector<std::vector<int64_t>> offsets)
    : at::Tensor(CheckAndWrap(std::move(shards), std::move(offsets))) {}

LocalShardsWrapper::LocalShardsWrapper(at::Tensor tensor) : at::Tensor(std::move(tensor)) {
  ImplOf(*this);
}

bool LocalShardsWrapper::Is(const at::Tensor& tensor) {
  const ShardsImpl* impl = internal::AsShards(tensor);
  return impl != nullptr && !impl->is_global();
}

const std::vector<at::Tensor>& LocalShardsWrapper::shards() const { return ImplOf(*this).Shards(); }

const std::vector<Box>& LocalShardsWrapper::boxes() const {
  return ImplOf(*this).shard_layout()->boxes();
}

std::ostream& operator<<(std::ostream& out, const LocalShardsWrapper& tensor) {
  const std::vector<at::Tensor>& shards = tensor.shards();
  out << "LocalShardsWrapper " << tensor.sizes() << " of " << shards.size() << " shards";
  for (size_t i = 0; i < shards.size(); ++i) {
    out << "\n" << internal::Describe(tensor.boxes()[i]) << "\n" << shards[i];
  }
  return out;
}

}  // namespace recperf
