// Brings one message from each process to the root, in two all-to-all collectives: one of headers,
// and one of data. A process that fails before the first still takes part in it, to tell the rest.
// Messages that are as the forecast says go with the headers, and need no second collective.

#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <string>
#include <vector>

#include "lib/gather/distributed.h"
#include "lib/gather/distributed/message.h"

namespace recperf::internal {

struct Call {
  std::string op;  // with the arguments that all processes must agree on
  bool needs_tensor = false;
};

struct Offer {
  Message message;
  // If `shape` is not empty, the processes that hold tensors must agree on both.
  at::ScalarType dtype = at::kByte;
  std::string shape;
};

struct Delivery {
  std::vector<std::vector<at::Tensor>> by_rank;  // on the group's device; empty except on the root
  at::ScalarType dtype = at::kByte;              // that of the offers
  at::Device target = at::kCPU;
};

// `pack` makes this process's offer. It may throw.
Delivery Exchange(c10d::ProcessGroup& group, const GatherRoot& to, const Call& call,
                  c10::function_ref<Offer(Packing)> pack);

}  // namespace recperf::internal
