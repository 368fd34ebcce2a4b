// Checks a TBE's input tensors and copies them, so that the caller may reuse them at once.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lib/tbe/batch.h"
#include "lib/tbe/config.h"

namespace recperf::internal {

// Throws for errors that config.bounds_check does not allow to be corrected.
CheckedBatch ReadBatch(const TbeConfig& config, const at::Tensor& indices,
                       const at::Tensor& offsets, const BatchSizes& sizes,
                       const at::Tensor& per_sample_weights = {});

// Adds what BoundsCheck::kWarning has corrected to `total`, and warns if that was 0.
void CountBadInputs(const TbeConfig& config, const BoundsErrors& errors, int64_t& total);

// Throws unless there is such a table.
const TableConfig& TableOf(const TbeConfig& config, int64_t table);

std::vector<int64_t> ReadIds(const TbeConfig& config, int64_t table, const at::Tensor& ids);

// Checks that `tensor` has these sizes and a Precision's dtype. Returns it as plain float32 memory
// of `device`.
at::Tensor ReadFloats(const char* name, const at::Tensor& tensor, at::IntArrayRef sizes,
                      c10::Device device);

inline std::byte* BytesIn(const at::Tensor& tensor) {
  return static_cast<std::byte*>(tensor.mutable_data_ptr());
}

at::ScalarType DtypeOf(Precision precision);

// Float32 sums in the config's output_dtype.
at::Tensor AsOutput(const TbeConfig& config, at::Tensor sums);

// Of `rows` rows: [rows] for a scalar state, else [rows, width].
std::vector<int64_t> SizesOf(const PartLayout& part, int64_t rows);

}  // namespace recperf::internal
