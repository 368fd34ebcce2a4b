// The gather ops across processes for Python. See docs/gather.md.

#include "lib/gather/distributed.h"

#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <vector>

#include "lib/copy/carve.h"
#include "lib/copy/copy_plan.h"
#include "lib/ops/registration.h"

namespace recperf::internal {
namespace {

using Target = std::optional<at::Device>;

c10::intrusive_ptr<c10d::ProcessGroup> Group(const std::string& name) {
  TORCH_CHECK_NOT_IMPLEMENTED(!IsTracing(),
                              "a gather across processes cannot be traced, because its result's "
                              "shapes come from the other processes. Call it outside "
                              "torch.compile and torch.export");
  return c10d::resolve_process_group(name);
}

// Registered ops return separate storages. Small tensors are copied, so that keeping one does not
// keep a whole message. So are those on a GPU, whose allocator must know them for record_stream.
void Separate(std::vector<at::Tensor>& tensors) {
  constexpr size_t kLargeBytes = 1 << 20;
  const auto is_copied = [](const at::Tensor& tensor) {
    return !tensor.is_cpu() || tensor.nbytes() < kLargeBytes;
  };
  std::vector<at::Tensor> small;
  std::ranges::copy_if(tensors, std::back_inserter(small), is_copied);
  if (small.empty()) return;
  std::vector<at::Tensor> copies = SeparateLike(small, small[0].device());
  CopyPlan plan(small.size());
  for (size_t i = 0; i < small.size(); ++i) plan.Add(copies[i], small[i]);
  plan.Run();
  auto next = copies.begin();
  for (at::Tensor& tensor : tensors) {
    if (is_copied(tensor)) tensor = std::move(*next++);
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(recperf, library) {
  DefineOp(library,
           "all_to_one_process(Tensor[] input_tensors, int root, str group_name, "
           "Device? target_device=None) -> Tensor[][]",
           [](at::TensorList inputs, int64_t root, const std::string& group, Target target) {
             auto by_rank = AllToOneProcess(inputs, *Group(group), {root, target});
             for (std::vector<at::Tensor>& tensors : by_rank) Separate(tensors);
             return by_rank;
           });
  DefineOp(library,
           "merge_to_one_process(Tensor[] input_tensors, int root, str group_name, int cat_dim=1, "
           "Device? target_device=None) -> Tensor?",
           [](at::TensorList inputs, int64_t root, const std::string& group, int64_t cat_dim,
              Target target) {
             return MergeToOneProcess(inputs, *Group(group), {root, target}, cat_dim);
           });
  DefineOp(library,
           "sum_to_one_process(Tensor[] input_tensors, int root, str group_name, "
           "Device? target_device=None) -> Tensor?",
           [](at::TensorList inputs, int64_t root, const std::string& group, Target target) {
             return SumToOneProcess(inputs, *Group(group), {root, target});
           });
}

}  // namespace recperf::internal
