#include "lib/wrappers/keyed_jagged_tensor.h"

#include <ATen/ATen.h>

#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/wrappers/wrapper_key.h"

namespace recperf {
namespace {

void CheckVector(const at::Tensor& tensor, const char* name) {
  TORCH_CHECK(internal::IsPlainStrided(tensor), "KeyedJaggedTensor: ", name,
              " must be a plain strided tensor, not ", internal::KindOf(tensor));
  TORCH_CHECK(tensor.dim() == 1, "KeyedJaggedTensor: ", name, " must be 1-D, not of size ",
              tensor.sizes());
}

void CheckCounts(const at::Tensor& tensor, const char* name) {
  CheckVector(tensor, name);
  TORCH_CHECK(tensor.scalar_type() == at::kLong || tensor.scalar_type() == at::kInt,
              "KeyedJaggedTensor: ", name, " must be int32 or int64, not ", tensor.dtype());
}

int64_t CheckedBatchSize(int64_t keys, const at::Tensor& values, const at::Tensor& lengths,
                         const std::optional<at::Tensor>& weights) {
  CheckVector(values, "values");
  CheckCounts(lengths, "lengths");
  if (weights) {
    CheckVector(*weights, "weights");
    TORCH_CHECK(weights->numel() == values.numel(), "KeyedJaggedTensor: there are ", values.numel(),
                " values but ", weights->numel(), " weights");
  }
  TORCH_CHECK(
      lengths.device() == values.device() && (!weights || weights->device() == values.device()),
      "KeyedJaggedTensor: values, lengths and weights must be on one device");
  TORCH_CHECK(keys == 0 ? lengths.numel() == 0 : lengths.numel() % keys == 0,
              "KeyedJaggedTensor: ", lengths.numel(), " lengths cannot be divided among ", keys,
              " keys");
  return keys == 0 ? 0 : lengths.numel() / keys;
}

// On the host.
at::Tensor CheckedOffsets(const at::Tensor& lengths, int64_t num_values) {
  RECPERF_RANGE("wrappers/jagged/offsets", lengths.numel());
  const at::Tensor host = lengths.to(at::kCPU, at::kLong).contiguous();
  const int64_t count = host.numel();
  at::Tensor offsets = at::empty({count + 1}, host.options());
  const auto* in = host.const_data_ptr<int64_t>();
  auto* out = offsets.mutable_data_ptr<int64_t>();
  int64_t sum = out[0] = 0;
  for (int64_t i = 0; i < count; ++i) {
    TORCH_CHECK(in[i] >= 0, "KeyedJaggedTensor: bag ", i, " has the negative length ", in[i]);
    TORCH_CHECK(in[i] <= num_values - sum, "KeyedJaggedTensor: the lengths sum to more than the ",
                num_values, " values");
    out[i + 1] = sum += in[i];
  }
  TORCH_CHECK(sum == num_values, "KeyedJaggedTensor: the lengths sum to ", sum, ", but there are ",
              num_values, " values");
  return offsets;
}

KeyLayout CountPerKey(std::vector<std::string> keys, const at::Tensor& offsets, int64_t batch) {
  const auto* at = offsets.const_data_ptr<int64_t>();
  std::vector<int64_t> counts(keys.size());
  for (int64_t f = 0; f < std::ssize(counts); ++f) counts[f] = at[(f + 1) * batch] - at[f * batch];
  return {std::move(keys), std::move(counts)};
}

}  // namespace

KeyedJaggedTensor::KeyedJaggedTensor(std::vector<std::string> keys, at::Tensor values,
                                     at::Tensor lengths, std::optional<at::Tensor> weights)
    : values_(std::move(values)),
      lengths_(std::move(lengths)),
      weights_(std::move(weights)),
      batch_size_(CheckedBatchSize(std::ssize(keys), values_, lengths_, weights_)),
      offsets_(CheckedOffsets(lengths_, values_.numel())),
      layout_(CountPerKey(std::move(keys), offsets_, batch_size_)) {
  offsets_ = offsets_.to(values_.device());
}

KeyedJaggedTensor KeyedJaggedTensor::FromOffsets(std::vector<std::string> keys, at::Tensor values,
                                                 const at::Tensor& offsets,
                                                 std::optional<at::Tensor> weights) {
  CheckCounts(offsets, "offsets");
  TORCH_CHECK(offsets.numel() > 0 && offsets[0].item<int64_t>() == 0,
              "KeyedJaggedTensor: offsets must start with 0");
  TORCH_CHECK(offsets.slice(0, 1).ge(offsets.slice(0, 0, -1)).all().item<bool>(),
              "KeyedJaggedTensor: offsets must never decrease; they run on across keys");
  return {std::move(keys), std::move(values), offsets.diff(), std::move(weights)};
}

void KeyedJaggedTensor::CheckSizes() const {
  const auto check = [](const char* name, const at::Tensor& tensor, int64_t size) {
    TORCH_CHECK(tensor.dim() == 1 && tensor.numel() == size, "KeyedJaggedTensor: its ", name,
                " had size [", size, "], but were given size ", tensor.sizes(), " in place");
  };
  const int64_t bags = std::ssize(keys()) * batch_size_;
  check("values", values_, layout_.total_length());
  if (weights_) check("weights", *weights_, layout_.total_length());
  check("offsets", offsets_, bags + 1);
}

JaggedTensor KeyedJaggedTensor::operator[](std::string_view key) const {
  RECPERF_RANGE("wrappers/jagged/get");
  const std::optional<size_t> found = layout_.Find(key);
  TORCH_CHECK(found, "KeyedJaggedTensor: no key ", Quoted(key), " in ", layout_.ToString());
  const int64_t first_bag = static_cast<int64_t>(*found) * batch_size_;
  const int64_t first = offset_per_key()[*found];
  const int64_t count = length_per_key()[*found];
  return {.values = values_.narrow(0, first, count),
          .lengths = lengths_.narrow(0, first_bag, batch_size_),
          .offsets = offsets_.narrow(0, first_bag, batch_size_ + 1) - first,
          .weights = weights_ ? std::optional(weights_->narrow(0, first, count)) : std::nullopt};
}

std::vector<std::pair<std::string, JaggedTensor>> KeyedJaggedTensor::ToDict() const {
  std::vector<std::pair<std::string, JaggedTensor>> all;
  all.reserve(keys().size());
  for (const std::string& key : keys()) all.emplace_back(key, (*this)[key]);
  return all;
}

}  // namespace recperf
