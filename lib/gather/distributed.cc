// Each op is a step on every process, which fills one message, and a step on the root.

#include "lib/gather/distributed.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <string>

#include "lib/copy/carve.h"
#include "lib/copy/copy_plan.h"
#include "lib/core/nvtx.h"
#include "lib/gather/checks.h"
#include "lib/gather/distributed/exchange.h"
#include "lib/gather/distributed/message.h"
#include "lib/gather/gather.h"
#include "lib/gather/work.h"

namespace recperf {
namespace {

using namespace internal;

void CheckSendable(const char* op, at::TensorList inputs) {
  RefuseTransforms(op);
  TORCH_CHECK(!CheckDense(op, inputs), op,
              ": no gradients flow between processes, but a tensor requires grad. Pass its "
              "detach(), or turn grad mode off");
  for (size_t i = 0; i < inputs.size(); ++i) {
    TORCH_CHECK(inputs[i].is_cpu() || inputs[i].is_cuda(), op, ": tensor ", i, " is on ",
                inputs[i].device(), ", not on the CPU or a GPU");
  }
}

// The one tensor of each process that holds any.
std::vector<at::Tensor> Parts(const Delivery& delivery) {
  std::vector<at::Tensor> parts;
  for (const std::vector<at::Tensor>& tensors : delivery.by_rank) {
    if (!tensors.empty()) parts.push_back(tensors[0]);
  }
  return parts;
}

// Where dtypes differ, each is float or a 16-bit float.
void SumInto(const at::Tensor& output, at::TensorList inputs) {
  const auto as_output = [&](const at::Tensor& input) { return input.dtype() == output.dtype(); };
  if (std::ranges::all_of(inputs, as_output)) return SumReduceToOneOut(output, inputs);
  std::vector<at::Tensor> wide;
  for (const at::Tensor& input : inputs) wide.push_back(input.to(at::kFloat));
  output.copy_(SumReduceToOne(wide, output.device()));
}

}  // namespace

std::vector<std::vector<at::Tensor>> AllToOneProcess(at::TensorList inputs,
                                                     c10d::ProcessGroup& group,
                                                     const GatherRoot& to) {
  RECPERF_RANGE("gather/distributed/all_to_one");
  Delivery delivery = Exchange(group, to, {.op = kAllToOne}, [&](Packing packing) {
    CheckSendable(kAllToOne, inputs);
    std::vector<TensorSpec> specs;
    specs.reserve(inputs.size());
    for (const at::Tensor& input : inputs) specs.push_back({input.sizes(), input.scalar_type()});
    Offer offer{.message = NewMessage(specs, packing)};
    PlanAllToOne(offer.message.tensors, inputs).Run();
    return offer;
  });
  for (std::vector<at::Tensor>& tensors : delivery.by_rank) {
    if (!tensors.empty() && tensors[0].device() != delivery.target) {
      tensors = AllToOne(tensors, delivery.target);
    }
  }
  return std::move(delivery.by_rank);
}

std::optional<at::Tensor> MergeToOneProcess(at::TensorList inputs, c10d::ProcessGroup& group,
                                            const GatherRoot& to, int64_t cat_dim) {
  RECPERF_RANGE("gather/distributed/merge");
  const Call call{.op = "merge along dimension " + std::to_string(cat_dim), .needs_tensor = true};
  const Delivery delivery = Exchange(group, to, call, [&](Packing packing) -> Offer {
    TORCH_CHECK(cat_dim == 0 || cat_dim == 1, kMerge, ": cat_dim must be 0 or 1, not ", cat_dim);
    if (inputs.empty()) return {};
    CheckSendable(kMerge, inputs);
    CheckMergeRanks(inputs.slice(0, 1), cat_dim);
    const int64_t uncat = inputs[0].size(1 - cat_dim);
    const auto sizes = CheckMerge(inputs, uncat, cat_dim);
    const at::ScalarType dtype = inputs[0].scalar_type();
    Message message = NewMessage({TensorSpec{sizes, dtype}}, packing);
    PlanMerge(message.tensors[0], inputs, cat_dim).Run();
    return {std::move(message), dtype,
            cat_dim == 0 ? c10::str("[*, ", uncat, "]") : c10::str("[", uncat, ", *]")};
  });
  if (delivery.by_rank.empty()) return std::nullopt;
  const std::vector<at::Tensor> parts = Parts(delivery);
  return MergePooledEmbeddings(parts, parts[0].size(1 - cat_dim), delivery.target, cat_dim);
}

std::optional<at::Tensor> SumToOneProcess(at::TensorList inputs, c10d::ProcessGroup& group,
                                          const GatherRoot& to) {
  RECPERF_RANGE("gather/distributed/sum");
  const Call call{.op = "sum", .needs_tensor = true};
  const Delivery delivery = Exchange(group, to, call, [&](Packing packing) -> Offer {
    if (inputs.empty()) return {};
    CheckSendable(kSum, inputs);
    CheckSum(inputs);
    const at::ScalarType dtype = inputs[0].scalar_type();
    const bool widen = inputs.size() > 1 && (dtype == at::kHalf || dtype == at::kBFloat16);
    Message message =
        NewMessage({TensorSpec{inputs[0].sizes(), widen ? at::kFloat : dtype}}, packing);
    SumInto(message.tensors[0], inputs);
    return {std::move(message), dtype, c10::str(inputs[0].sizes())};
  });
  if (delivery.by_rank.empty()) return std::nullopt;
  const std::vector<at::Tensor> parts = Parts(delivery);
  at::Tensor sum = EmptyOutput(parts[0].sizes(), delivery.dtype, delivery.target);
  SumInto(sum, parts);
  return sum;
}

}  // namespace recperf
