// The Out forms of gather.h and GatherPlan, which is an Out form kept for later.

#include <ATen/ATen.h>

#include <algorithm>
#include <ranges>
#include <variant>
#include <vector>

#include "lib/core/nvtx.h"
#include "lib/gather/checks.h"
#include "lib/gather/gather.h"
#include "lib/gather/gather_plan.h"
#include "lib/gather/work.h"

namespace recperf {
namespace {

using namespace internal;

bool IsOwnInput(const at::Tensor& output, const at::Tensor& input) {
  return output.is_same(input) && input.defined();
}

CopyPlan CheckedAllToOne(at::TensorList outputs, at::TensorList inputs) {
  TORCH_CHECK(outputs.size() == inputs.size(), kAllToOne, ": ", inputs.size(),
              " inputs need as many outputs, not ", outputs.size());
  const auto same = [&](size_t i) { return IsOwnInput(outputs[i], inputs[i]); };
  if (std::ranges::any_of(std::views::iota(size_t{0}, inputs.size()), same)) {
    std::vector<at::Tensor> moved_outputs;
    std::vector<at::Tensor> moved_inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (same(i)) continue;
      moved_outputs.push_back(outputs[i]);
      moved_inputs.push_back(inputs[i]);
    }
    CheckWritable(kAllToOne, moved_outputs, inputs);
    return CheckedAllToOne(moved_outputs, moved_inputs);
  }
  CheckWritable(kAllToOne, outputs, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    CheckOutput(kAllToOne, outputs[i], inputs[i].sizes(), inputs[i].scalar_type());
  }
  return PlanAllToOne(outputs, inputs);
}

CopyPlan CheckedMerge(const at::Tensor& output, at::TensorList inputs, int64_t cat_dim) {
  CheckWritable(kMerge, output, inputs);
  CheckMergeRanks(inputs.slice(0, std::min<size_t>(inputs.size(), 1)), cat_dim);
  const auto sizes = CheckMerge(inputs, inputs[0].size(1 - cat_dim), cat_dim);
  CheckOutput(kMerge, output, sizes, inputs[0].scalar_type());
  return PlanMerge(output, inputs, cat_dim);
}

SumPlan CheckedSum(const at::Tensor& output, at::TensorList inputs) {
  CheckWritable(kSum, output, inputs);
  CheckSum(inputs);
  CheckOutput(kSum, output, inputs[0].sizes(), inputs[0].scalar_type());
  return {output, inputs};
}

CopyPlan CheckedPermute(const at::Tensor& output, const at::Tensor& input, at::IntArrayRef offsets,
                        at::IntArrayRef permutation) {
  CheckWritable(kPermute, output, input);
  CheckPermute(input, offsets, permutation);
  CheckOutput(kPermute, output, input.sizes(), input.scalar_type());
  return PlanPermute(output, input, offsets, permutation);
}

// The new versions let autograd notice that a tensor it saved has been overwritten. `inputs` is
// empty, or holds the input of each output.
template <class Plan>
void Write(const Plan& plan, at::TensorList outputs, at::TensorList inputs = {}) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (inputs.empty() || !IsOwnInput(outputs[i], inputs[i])) {
      outputs[i].unsafeGetTensorImpl()->bump_version();
    }
  }
  plan.Run();
}

// Where a tensor's elements were when a plan was made. It reads the fields themselves, because
// asking through the tensor would cost more than copying a small one.
class Placement {
 public:
  explicit Placement(const at::Tensor& tensor)
      : impl_(tensor.getIntrusivePtr()),
        address_(Address()),
        offset_(impl_->storage_offset()),
        shape_(impl_->sizes_and_strides()) {}

  bool Holds() const {
    const c10::impl::SizesAndStrides& now = impl_->sizes_and_strides();
    if (now.size() != shape_.size()) return false;
    bool same = Address() == address_ && impl_->storage_offset() == offset_;
    for (size_t d = 0; d < now.size(); ++d) {
      same &= now.sizes_data()[d] == shape_.sizes_data()[d];
      same &= now.strides_data()[d] == shape_.strides_data()[d];
    }
    return same;
  }

 private:
  const void* Address() const {
    const c10::Storage& storage = impl_->unsafe_storage();
    return storage ? storage.data() : nullptr;
  }

  c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> impl_;
  const void* address_;
  int64_t offset_;
  c10::impl::SizesAndStrides shape_;
};

}  // namespace

void AllToOneOut(at::TensorList outputs, at::TensorList inputs) {
  RECPERF_RANGE("gather/all_to_one");
  Write(CheckedAllToOne(outputs, inputs), outputs, inputs);
}

void MergePooledEmbeddingsOut(const at::Tensor& output, at::TensorList inputs, int64_t cat_dim) {
  RECPERF_RANGE("gather/merge");
  Write(CheckedMerge(output, inputs, cat_dim), output);
}

void SumReduceToOneOut(const at::Tensor& output, at::TensorList inputs) {
  RECPERF_RANGE("gather/sum");
  Write(CheckedSum(output, inputs), output);
}

void PermutePooledEmbsOut(const at::Tensor& output, const at::Tensor& input,
                          at::IntArrayRef offsets, at::IntArrayRef permutation) {
  RECPERF_RANGE("gather/permute");
  Write(CheckedPermute(output, input, offsets, permutation), output);
}

struct GatherPlan::State {
  State(std::variant<CopyPlan, SumPlan> planned, at::TensorList written, at::TensorList inputs)
      : work(std::move(planned)), placements(inputs.begin(), inputs.end()) {
    std::visit([](auto& plan) { plan.KeepTables(); }, work);
    for (size_t i = 0; i < written.size(); ++i) {
      if (IsOwnInput(written[i], inputs[i])) continue;
      const auto base = [](const at::Tensor& tensor) {
        return tensor.is_view() ? tensor._base().unsafeGetTensorImpl()
                                : tensor.unsafeGetTensorImpl();
      };
      if (versioned.empty() || base(versioned.back()) != base(written[i]))
        versioned.push_back(written[i]);
      placements.emplace_back(written[i]);
    }
  }

  std::variant<CopyPlan, SumPlan> work;
  // The outputs, but only one of several views that share their version.
  std::vector<at::Tensor> versioned;
  std::vector<Placement> placements;
};

GatherPlan GatherPlan::AllToOne(at::TensorList outputs, at::TensorList inputs) {
  return GatherPlan(std::make_shared<State>(CheckedAllToOne(outputs, inputs), outputs, inputs));
}

GatherPlan GatherPlan::MergePooledEmbeddings(const at::Tensor& output, at::TensorList inputs,
                                             int64_t cat_dim) {
  return GatherPlan(std::make_shared<State>(CheckedMerge(output, inputs, cat_dim), output, inputs));
}

GatherPlan GatherPlan::SumReduceToOne(const at::Tensor& output, at::TensorList inputs) {
  return GatherPlan(std::make_shared<State>(CheckedSum(output, inputs), output, inputs));
}

GatherPlan GatherPlan::PermutePooledEmbs(const at::Tensor& output, const at::Tensor& input,
                                         at::IntArrayRef offsets, at::IntArrayRef permutation) {
  return GatherPlan(
      std::make_shared<State>(CheckedPermute(output, input, offsets, permutation), output, input));
}

void GatherPlan::Run() const {
  RECPERF_RANGE("gather/plan");
  TORCH_CHECK(std::ranges::all_of(state_->placements, &Placement::Holds),
              "GatherPlan: a tensor has changed its size, strides or memory; make a new plan");
  std::visit([this](const auto& work) { Write(work, state_->versioned); }, state_->work);
}

}  // namespace recperf
