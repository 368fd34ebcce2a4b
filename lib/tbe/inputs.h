// Checks a TBE's input tensors. What the host is to keep is copied, so that the caller may reuse
// the tensors at once.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lib/tbe/batch.h"
#include "lib/tbe/config.h"

namespace recperf::internal {

inline bool ThrowsAtOnce(BoundsCheck check) {
  return check == BoundsCheck::kFatal || check == BoundsCheck::kNone;
}

// Throws for errors that config.bounds_check does not allow to be corrected.
CheckedBatch ReadBatch(const TbeConfig& config, const at::Tensor& indices,
                       const at::Tensor& offsets, const BatchSizes& sizes,
                       const at::Tensor& per_sample_weights = {});

// Contiguous tensors of one GPU, whose values are not yet checked.
struct DeviceBatch {
  at::Tensor indices;
  at::Tensor offsets;
  at::Tensor sample_weights;  // float32, or undefined
  BatchSizes sizes;
};

DeviceBatch ReadDeviceBatch(const TbeConfig& config, c10::Device gpu, const at::Tensor& indices,
                            const at::Tensor& offsets, const BatchSizes& sizes,
                            const at::Tensor& per_sample_weights = {});

// What BoundsCheck::kWarning and kDeferred have met.
class BadInputs {
 public:
  // The first mode warns the first time.
  void Note(const TbeConfig& config, const BoundsErrors& errors);
  // Throws for what the second has noted since the last call.
  void ThrowDeferred();
  int64_t count() const { return count_; }

 private:
  int64_t count_ = 0;
  BoundsErrors deferred_;
};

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
