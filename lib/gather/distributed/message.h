// A process's tensors in one buffer.
//
// It starts with a table of int64: for each tensor its dtype, its rank and its sizes. The tensors'
// contiguous elements follow. The table and each tensor are padded to a multiple of 64 bytes.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lib/copy/carve.h"

namespace recperf::internal {

// Where a message is made.
struct Packing {
  at::Device device = at::kCPU;
  int64_t margin = 0;  // free bytes on either side of it, a multiple of 64
};

struct Message {
  at::Tensor buffer;  // with the margins; undefined if there are no tensors
  int64_t bytes = 0;  // without them
  int64_t table_bytes = 0;
  std::vector<at::Tensor> tensors;  // inside `buffer`
};

// Memory that tensors can lie in: none of them may resize it.
at::Tensor NewBuffer(int64_t bytes, at::Device device);

// Writes the table, and leaves the tensors for the caller to fill.
Message NewMessage(at::ArrayRef<TensorSpec> specs, Packing packing);

// The tensors of the message in bytes [start, end) of a NewBuffer, without a copy.
std::vector<at::Tensor> ReadMessage(const at::Tensor& buffer, int64_t start, int64_t end,
                                    int64_t table_bytes);

}  // namespace recperf::internal
