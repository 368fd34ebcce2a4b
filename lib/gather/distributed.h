// The gather ops across the processes of a torch.distributed group.
//
//   auto group = c10d::resolve_process_group(name);
//   auto by_rank = recperf::AllToOneProcess(my_tensors, *group, {.root = 0});
//
// These are collectives: every process of the group calls them, in the same order. A process may
// hold any number of tensors, or none, and need not know what the others hold. If the processes
// disagree, or one has bad arguments, all throw the same c10::Error and the group stays usable.
// No gradients flow. See docs/gather.md.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace c10d {
class ProcessGroup;
}

namespace recperf {

struct GatherRoot {
  // The rank, within the group, that gets the result.
  int64_t root = 0;
  // Where it gets it. By default the CPU, or the current GPU if the group has no CPU backend.
  std::optional<at::Device> target;
};

// On the root, each rank's tensors, as contiguous copies that share allocations (see carve.h).
// Elsewhere, an empty list.
std::vector<std::vector<at::Tensor>> AllToOneProcess(at::TensorList inputs,
                                                     c10d::ProcessGroup& group,
                                                     const GatherRoot& to = {});

// On the root, all processes' 2-D tensors joined along `cat_dim`, 0 or 1, in rank order.
std::optional<at::Tensor> MergeToOneProcess(at::TensorList inputs, c10d::ProcessGroup& group,
                                            const GatherRoot& to = {}, int64_t cat_dim = 1);

// On the root, the sum of all processes' tensors. Each process adds its own in list order, and the
// root adds those sums in rank order. Half and bfloat16 accumulate in float and round once.
std::optional<at::Tensor> SumToOneProcess(at::TensorList inputs, c10d::ProcessGroup& group,
                                          const GatherRoot& to = {});

}  // namespace recperf
