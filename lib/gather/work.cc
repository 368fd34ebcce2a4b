#include "lib/gather/work.h"

#include <ATen/ATen.h>

#include "lib/copy/carve.h"
#include "lib/gather/checks.h"
#include "lib/launch/launch.h"

namespace recperf::internal {
namespace {

// A complex number adds as two real ones.
kernels::SumType SumTypeOf(at::ScalarType dtype) {
  using kernels::SumType;
  switch (c10::toRealValueType(dtype)) {
    case at::kBool:
      return SumType::kBool;
    case at::kByte:
    case at::kChar:
      return SumType::kInt8;
    case at::kShort:
    case at::kUInt16:
      return SumType::kInt16;
    case at::kInt:
    case at::kUInt32:
      return SumType::kInt32;
    case at::kLong:
    case at::kUInt64:
      return SumType::kInt64;
    case at::kHalf:
      return SumType::kHalf;
    case at::kBFloat16:
      return SumType::kBfloat16;
    case at::kFloat:
      return SumType::kFloat;
    case at::kDouble:
      return SumType::kDouble;
    default:
      TORCH_CHECK(false, kSum, ": dtype ", dtype, " has no addition");
  }
}

}  // namespace

CopyPlan PlanAllToOne(at::TensorList outputs, at::TensorList inputs) {
  CopyPlan plan(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) plan.Add(outputs[i], inputs[i]);
  return plan;
}

CopyPlan PlanMerge(const at::Tensor& output, at::TensorList inputs, int64_t cat_dim) {
  CopyPlan plan(inputs.size());
  plan.AddJoined(output, inputs, cat_dim);
  return plan;
}

CopyPlan PlanPermute(const at::Tensor& output, const at::Tensor& input, at::IntArrayRef offsets,
                     at::IntArrayRef permutation) {
  CopyPlan plan(permutation.size());
  at::DimVector box(input.sizes());
  int64_t start = 0;
  for (size_t i = 0; i < permutation.size(); ++i) {
    const int64_t from = offsets[permutation[i]];
    // Blocks that stay neighbours move as one.
    while (i + 1 < permutation.size() && permutation[i + 1] == permutation[i] + 1) ++i;
    box[1] = offsets[permutation[i] + 1] - from;
    plan.AddBox(output, start * output.stride(1), input, from * input.stride(1), box);
    start += box[1];
  }
  return plan;
}

SumPlan::SumPlan(const at::Tensor& output, at::TensorList inputs)
    : type_(SumTypeOf(output.scalar_type())),
      device_(output.is_cuda() ? output.device() : at::kCPU),
      size_(output.is_meta() ? 0 : output.numel() * (output.is_complex() ? 2 : 1)) {
  if (size_ == 0) return;
  const auto usable = [this](const at::Tensor& tensor) {
    return IsPlainMemory(tensor) && tensor.is_contiguous() && tensor.device() == device_;
  };
  const size_t needed =
      (usable(output) ? 0 : 1) + std::ranges::count_if(inputs, std::not_fn(usable));
  buffers_ = Carve(std::vector(needed, TensorSpec{output.sizes(), output.scalar_type()}), device_);

  auto buffer = buffers_.begin();
  addresses_.reserve(inputs.size());
  for (const at::Tensor& input : inputs) {
    if (usable(input)) {
      addresses_.push_back(input.const_data_ptr());
    } else {
      stage_inputs_.Add(*buffer, input);
      addresses_.push_back(buffer++->const_data_ptr());
    }
  }
  if (!usable(output)) store_output_.Add(output, *buffer);
  out_ = (usable(output) ? output : *buffer).mutable_data_ptr();
}

void SumPlan::KeepTables() {
  stage_inputs_.KeepTables();
  store_output_.KeepTables();
}

void SumPlan::Run() const {
  stage_inputs_.Run();
  LaunchSum(device_, {addresses_.data(), std::ssize(addresses_), out_, type_}, size_);
  store_output_.Run();
}

}  // namespace recperf::internal
