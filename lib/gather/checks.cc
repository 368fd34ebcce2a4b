#include "lib/gather/checks.h"

#include <ATen/ATen.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/autograd/forward_grad.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "lib/copy/copy_plan.h"

namespace recperf::internal {
namespace {

// The addresses from a tensor's first byte to just past its last. CUDA's unified addressing keeps
// those of different devices apart.
struct Span {
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

Span SpanOf(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return {};
  if (!IsPlainMemory(tensor) && (!tensor.has_storage() || tensor.storage().data() == nullptr))
    return {};
  int64_t elements = tensor.numel();
  if (!tensor.is_contiguous()) {
    elements = 1;
    for (int64_t d = 0; d < tensor.dim(); ++d) elements += (tensor.size(d) - 1) * tensor.stride(d);
  }
  const auto begin = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
  return {begin, begin + elements * tensor.element_size()};
}

void CheckApart(const char* op, at::TensorList outputs, at::TensorList inputs) {
  c10::SmallVector<Span, 8> written;
  written.reserve(outputs.size());
  for (const at::Tensor& output : outputs) {
    if (const Span span = SpanOf(output); span.end != 0) written.push_back(span);
  }
  if (written.empty()) return;
  if (!std::ranges::is_sorted(written, {}, &Span::begin))
    std::ranges::sort(written, {}, &Span::begin);
  for (size_t i = 1; i < written.size(); ++i) {
    written[i].end = std::max(written[i].end, written[i - 1].end);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Span read = SpanOf(inputs[i]);
    if (read.end <= written.front().begin || read.begin >= written.back().end) continue;
    const auto* after = std::ranges::lower_bound(written, read.end, {}, &Span::begin);
    TORCH_CHECK(std::prev(after)->end <= read.begin, op, ": an output overlaps input ", i);
  }
}

void CheckOneDtype(const char* op, at::TensorList inputs) {
  TORCH_CHECK(!inputs.empty(), op, ": the list of inputs is empty");
  for (size_t i = 1; i < inputs.size(); ++i) {
    TORCH_CHECK(inputs[i].dtype() == inputs[0].dtype(), op, ": input ", i, " has dtype ",
                inputs[i].scalar_type(), ", but input 0 has dtype ", inputs[0].scalar_type());
  }
}

}  // namespace

bool CheckDense(const char* op, at::TensorList tensors) {
  bool followed = false;
  std::optional<bool> in_forward_ad;  // asking takes a lock, as does asking a view for its tangent
  for (size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor& tensor = tensors[i];
    if (IsPlainMemory(tensor)) {
      if (tensor.unsafeGetTensorImpl()->autograd_meta() == nullptr) continue;
    } else {
      TORCH_CHECK(tensor.defined(), op, ": tensor ", i, " is undefined");
      TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized(),
                  op, ": tensor ", i,
                  " is sparse, nested or quantized; only dense tensors are taken");
    }
    if (!in_forward_ad)
      in_forward_ad = torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr;
    TORCH_CHECK_NOT_IMPLEMENTED(!*in_forward_ad || !tensor._fw_grad(0).defined(), op,
                                " has no forward-mode derivative");
    followed = followed || tensor.requires_grad();
  }
  return followed && at::GradMode::is_enabled();
}

void CheckMergeRanks(at::TensorList inputs, int64_t cat_dim) {
  TORCH_CHECK(cat_dim == 0 || cat_dim == 1, kMerge, ": cat_dim must be 0 or 1, not ", cat_dim);
  CheckOneDtype(kMerge, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    TORCH_CHECK(inputs[i].dim() == 2, kMerge, ": input ", i, " has ", inputs[i].dim(),
                " dimensions, not 2");
  }
}

std::array<int64_t, 2> CheckMerge(at::TensorList inputs, int64_t uncat_dim_size, int64_t cat_dim) {
  CheckMergeRanks(inputs.slice(0, std::min<size_t>(inputs.size(), 1)), cat_dim);
  const caffe2::TypeMeta dtype = inputs[0].dtype();
  int64_t extent = 0;
  // One pass, because with small inputs each pass costs a tenth of the whole op.
  for (size_t i = 0; i < inputs.size(); ++i) {
    const at::IntArrayRef sizes = inputs[i].sizes();
    if (sizes.size() != 2 || inputs[i].dtype() != dtype) CheckMergeRanks(inputs, cat_dim);
    TORCH_CHECK(sizes[1 - cat_dim] == uncat_dim_size, kMerge, ": input ", i, " has size ", sizes,
                ", but dimension ", 1 - cat_dim, " must be ", uncat_dim_size);
    extent += sizes[cat_dim];
  }
  return cat_dim == 0 ? std::array{extent, uncat_dim_size} : std::array{uncat_dim_size, extent};
}

void CheckSumTypes(at::TensorList inputs) { CheckOneDtype(kSum, inputs); }

void CheckSum(at::TensorList inputs) {
  CheckSumTypes(inputs);
  for (size_t i = 1; i < inputs.size(); ++i) {
    TORCH_CHECK(inputs[i].sizes() == inputs[0].sizes(), kSum, ": input ", i, " has size ",
                inputs[i].sizes(), ", but input 0 has size ", inputs[0].sizes());
  }
}

void CheckPermute(const at::Tensor& input, at::IntArrayRef offsets, at::IntArrayRef permutation) {
  TORCH_CHECK(input.dim() >= 2, kPermute, ": the input needs 2 or more dimensions, not ",
              input.dim());
  TORCH_CHECK(offsets.size() == permutation.size() + 1, kPermute, ": ", permutation.size(),
              " blocks need ", permutation.size() + 1, " offsets, not ", offsets.size());
  TORCH_CHECK(
      offsets.front() == 0 && offsets.back() == input.size(1) && std::ranges::is_sorted(offsets),
      kPermute, ": offsets must rise from 0 to the input's width of ", input.size(1), ", but are ",
      offsets);
  std::vector<bool> seen(permutation.size());
  for (const int64_t block : permutation) {
    TORCH_CHECK(block >= 0 && block < std::ssize(seen) && !seen[block], kPermute, ": block ", block,
                " is repeated or out of range in the permutation ", permutation);
    seen[block] = true;
  }
}

void CheckOutput(const char* op, const at::Tensor& output, at::IntArrayRef sizes,
                 at::ScalarType dtype) {
  TORCH_CHECK(output.sizes() == sizes && output.scalar_type() == dtype, op, ": an output has size ",
              output.sizes(), " and dtype ", output.scalar_type(), ", but needs ", sizes, " and ",
              dtype);
}

void CheckWritable(const char* op, at::TensorList outputs, at::TensorList inputs) {
  TORCH_CHECK(!CheckDense(op, inputs) && !CheckDense(op, outputs), op,
              ": the out= form records no gradients, but a tensor requires grad");
  const bool inference = c10::InferenceMode::is_enabled();
  for (const at::Tensor& output : outputs) {
    TORCH_CHECK(inference || !output.is_inference(), op,
                ": an inference tensor can be written only in inference mode");
    TORCH_CHECK(output.is_contiguous() || at::has_internal_overlap(output) != at::MemOverlap::Yes,
                op, ": an output is expanded, so its elements share memory");
  }
  CheckApart(op, outputs, inputs);
}

at::Device ResolveTarget(at::Device target) {
  if (target.is_cpu() || target.is_meta()) return target.type();
  return target.has_index() ? target : c10::impl::VirtualGuardImpl(target.type()).getDevice();
}

}  // namespace recperf::internal
