#include "lib/tbe/inputs.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include "lib/copy/copy_plan.h"

namespace recperf::internal {
namespace {

at::Tensor PlainAndContiguous(const char* name, const at::Tensor& tensor, c10::Device device) {
  TORCH_CHECK(
      tensor.defined() && (tensor.is_cpu() || tensor.is_cuda()) && tensor.layout() == at::kStrided,
      "TBE: ", name, " must be a dense CPU or CUDA tensor");
  if (IsPlainMemory(tensor) && tensor.is_contiguous() && tensor.device() == device) return tensor;
  const at::NoGradGuard no_grad;
  return at::empty(tensor.sizes(), at::dtype(tensor.scalar_type()).device(device)).copy_(tensor);
}

std::vector<int64_t> ReadIntegers(const char* name, const at::Tensor& tensor) {
  const at::Tensor plain = PlainAndContiguous(name, tensor, at::kCPU);
  const at::ScalarType dtype = plain.scalar_type();
  TORCH_CHECK(plain.dim() == 1 && (dtype == at::kLong || dtype == at::kInt), "TBE: ", name,
              " must be 1-D int32 or int64, not ", dtype, " of size ", plain.sizes());
  const auto copy = [&](const auto* values) {
    return std::vector<int64_t>(values, values + plain.numel());
  };
  return dtype == at::kLong ? copy(plain.const_data_ptr<int64_t>())
                            : copy(plain.const_data_ptr<int32_t>());
}

void Refuse(const BoundsErrors& errors) {
  TORCH_CHECK_INDEX(!errors.first_is_id, "TBE: ", errors.first);
  TORCH_CHECK(errors.count == 0, "TBE: ", errors.first);
}

}  // namespace

const TableConfig& TableOf(const TbeConfig& config, int64_t table) {
  TORCH_CHECK_INDEX(table >= 0 && table < std::ssize(config.tables), "TBE: there is no table ",
                    table);
  return config.tables[table];
}

CheckedBatch ReadBatch(const TbeConfig& config, const at::Tensor& indices,
                       const at::Tensor& offsets) {
  std::vector<int64_t> bounds = ReadIntegers("offsets", offsets);
  const int64_t features = std::ssize(config.feature_table_map);
  const int64_t num_bags = std::ssize(bounds) - 1;
  TORCH_CHECK(num_bags >= 0 && num_bags % features == 0, "TBE: with ", features,
              " features, offsets needs ", features, " * batch size + 1 entries, not ",
              bounds.size());
  TORCH_CHECK(num_bags <= INT32_MAX && indices.numel() <= INT32_MAX,
              "TBE: a batch has at most 2^31 - 1 bags, and as many ids");
  CheckedBatch checked = CheckBatch(config, ReadIntegers("indices", indices), std::move(bounds));
  if (config.bounds_check == BoundsCheck::kFatal || config.bounds_check == BoundsCheck::kNone)
    Refuse(checked.errors);
  return checked;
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
  TORCH_CHECK(plain.scalar_type() == at::kFloat && plain.sizes() == sizes, "TBE: ", name,
              " must be Float of size ", sizes, ", not ", plain.scalar_type(), " of size ",
              plain.sizes());
  return plain;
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

std::vector<int64_t> SizesOf(const PartLayout& part, int64_t rows) {
  if (part.scalar) return {rows};
  return {rows, part.width};
}

}  // namespace recperf::internal
