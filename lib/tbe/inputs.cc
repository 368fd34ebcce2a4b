#include "lib/tbe/inputs.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <utility>

#include "lib/copy/copy_plan.h"
#include "lib/launch/launch.h"

namespace recperf::internal {
namespace {

at::Tensor PlainAndContiguous(const char* name, const at::Tensor& tensor, c10::Device device) {
  TORCH_CHECK(
      tensor.defined() && (tensor.is_cpu() || tensor.is_cuda()) && tensor.layout() == at::kStrided,
      "TBE: ", name, " must be a dense CPU or CUDA tensor");
  if (IsPlainMemory(tensor) && tensor.is_contiguous() && tensor.device() == device) return tensor;
  if (tensor.device() != device) RefuseCapture(device, "a TBE's input from another device");
  const at::NoGradGuard no_grad;
  return at::empty(tensor.sizes(), at::dtype(tensor.scalar_type()).device(device)).copy_(tensor);
}

at::Tensor PlainIntegers(const char* name, const at::Tensor& tensor, c10::Device device) {
  at::Tensor plain = PlainAndContiguous(name, tensor, device);
  const at::ScalarType dtype = plain.scalar_type();
  TORCH_CHECK(plain.dim() == 1 && (dtype == at::kLong || dtype == at::kInt), "TBE: ", name,
              " must be 1-D int32 or int64, not ", dtype, " of size ", plain.sizes());
  return plain;
}

std::vector<int64_t> ReadIntegers(const char* name, const at::Tensor& tensor) {
  const at::Tensor plain = PlainIntegers(name, tensor, at::kCPU);
  const auto copy = [&](const auto* values) {
    return std::vector<int64_t>(values, values + plain.numel());
  };
  return plain.scalar_type() == at::kLong ? copy(plain.const_data_ptr<int64_t>())
                                          : copy(plain.const_data_ptr<int32_t>());
}

void Refuse(const BoundsErrors& errors) {
  TORCH_CHECK_INDEX(!errors.first_is_id, "TBE: ", errors.first);
  TORCH_CHECK(errors.count == 0, "TBE: ", errors.first);
}

void CheckBatchSizes(const TbeConfig& config, const BatchSizes& sizes, int64_t num_bags) {
  constexpr char kName[] = "TBE: batch_size_per_feature_per_rank ";
  TORCH_CHECK(config.tables[0].pooling != Pooling::kNone, kName, "needs tables that pool");
  TORCH_CHECK(sizes.size() == config.feature_table_map.size(), kName, "has ", sizes.size(),
              " lists, but there are ", config.feature_table_map.size(), " features");
  int64_t total = 0;
  for (const std::vector<int64_t>& by_rank : sizes) {
    TORCH_CHECK(!by_rank.empty() && by_rank.size() == sizes[0].size(), kName,
                "needs the same number of ranks for each feature, and at least one");
    for (const int64_t size : by_rank) {
      TORCH_CHECK(size >= 0 && size <= INT32_MAX, kName, "has the size ", size,
                  ", which is not from 0 to 2^31 - 1");
      total += size;
    }
  }
  TORCH_CHECK(total == num_bags, kName, "adds up to ", total, ", so offsets needs ", total + 1,
              " entries, not ", num_bags + 1);
}

void CheckCounts(const TbeConfig& config, int64_t num_ids, int64_t num_offsets,
                 const BatchSizes& sizes) {
  const int64_t features = std::ssize(config.feature_table_map);
  const int64_t num_bags = num_offsets - 1;
  if (!sizes.empty()) CheckBatchSizes(config, sizes, num_bags);
  TORCH_CHECK(!sizes.empty() || (num_bags >= 0 && num_bags % features == 0), "TBE: with ", features,
              " features, offsets needs ", features, " * batch size + 1 entries, not ",
              num_offsets);
  TORCH_CHECK(num_bags <= INT32_MAX && num_ids <= INT32_MAX,
              "TBE: a batch has at most 2^31 - 1 bags, and as many ids");
}

}  // namespace

const TableConfig& TableOf(const TbeConfig& config, int64_t table) {
  TORCH_CHECK_INDEX(table >= 0 && table < std::ssize(config.tables), "TBE: there is no table ",
                    table);
  return config.tables[table];
}

CheckedBatch ReadBatch(const TbeConfig& config, const at::Tensor& indices,
                       const at::Tensor& offsets, const BatchSizes& sizes,
                       const at::Tensor& per_sample_weights) {
  std::vector<int64_t> bounds = ReadIntegers("offsets", offsets);
  CheckCounts(config, indices.numel(), std::ssize(bounds), sizes);
  CheckedBatch checked =
      CheckBatch(config, ReadIntegers("indices", indices), std::move(bounds), sizes);
  if (ThrowsAtOnce(config.bounds_check)) Refuse(checked.errors);
  if (per_sample_weights.defined()) {
    const at::Tensor weights =
        ReadFloats("per_sample_weights", per_sample_weights, indices.sizes(), at::kCPU);
    checked.sample_weights.assign(weights.const_data_ptr<float>(),
                                  weights.const_data_ptr<float>() + weights.numel());
  }
  return checked;
}

DeviceBatch ReadDeviceBatch(const TbeConfig& config, c10::Device gpu, const at::Tensor& indices,
                            const at::Tensor& offsets, const BatchSizes& sizes,
                            const at::Tensor& per_sample_weights) {
  DeviceBatch batch{.offsets = PlainIntegers("offsets", offsets, gpu), .sizes = sizes};
  CheckCounts(config, indices.numel(), offsets.numel(), sizes);
  batch.indices = PlainIntegers("indices", indices, gpu);
  if (per_sample_weights.defined())
    batch.sample_weights =
        ReadFloats("per_sample_weights", per_sample_weights, indices.sizes(), gpu);
  return batch;
}

void BadInputs::Note(const TbeConfig& config, const BoundsErrors& errors) {
  const bool warns = config.bounds_check == BoundsCheck::kWarning;
  if (errors.count == 0 || (!warns && config.bounds_check != BoundsCheck::kDeferred)) return;
  if (warns && count_ == 0) {
    TORCH_WARN("TBE: ", errors.first, ". This is corrected; bad_inputs() counts such cases.");
  }
  if (!warns && deferred_.count == 0) deferred_ = errors;
  count_ += errors.count;
}

void BadInputs::ThrowDeferred() {
  if (deferred_.count == 0) return;
  BoundsErrors errors = std::exchange(deferred_, {});
  errors.first = "in an earlier batch, which makes no update, " + errors.first;
  Refuse(errors);
}

std::vector<int64_t> ReadIds(const TbeConfig& config, int64_t table, const at::Tensor& ids) {
  TableOf(config, table);
  std::vector<int64_t> values = ReadIntegers("ids", ids);
  BoundsErrors errors;
  ReplaceBadIds(config, table, /*lowest=*/0, values, errors);
  Refuse(errors);
  return values;
}

at::Tensor ReadFloats(const char* name, const at::Tensor& tensor, at::IntArrayRef sizes,
                      c10::Device device) {
  at::Tensor plain = PlainAndContiguous(name, tensor, device);
  const at::ScalarType dtype = plain.scalar_type();
  TORCH_CHECK((dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16) &&
                  plain.sizes() == sizes,
              "TBE: ", name, " must be Float, Half or BFloat16 of size ", sizes, ", not ", dtype,
              " of size ", plain.sizes());
  if (dtype == at::kFloat) return plain;
  const at::NoGradGuard no_grad;
  return plain.to(at::kFloat);
}

at::ScalarType DtypeOf(Precision precision) {
  switch (precision) {
    case Precision::kFloat32:
      return at::kFloat;
    case Precision::kFloat16:
      return at::kHalf;
    case Precision::kBFloat16:
      return at::kBFloat16;
  }
  __builtin_unreachable();
}

at::Tensor AsOutput(const TbeConfig& config, at::Tensor sums) {
  if (config.output_dtype == Precision::kFloat32) return sums;
  return sums.to(DtypeOf(config.output_dtype));
}

std::vector<int64_t> SizesOf(const PartLayout& part, int64_t rows) {
  if (part.scalar) return {rows};
  return {rows, part.width};
}

}  // namespace recperf::internal
