// The backward passes that wait for one update. They are kept as one long batch with its output's
// gradient, so the update is the usual one, and no row stays pinned meanwhile.

#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "lib/tbe/batch.h"

namespace recperf::internal {

class HeldGradients {
 public:
  // `gradients` is copied.
  HeldGradients(CheckedBatch batch, const at::Tensor& gradients);
  // Throws, and changes nothing, if the batches would be too large together.
  void CheckRoomFor(const CheckedBatch& batch) const;
  void Add(const CheckedBatch& batch, const at::Tensor& gradients);

  // All gradients times `scale`. Nothing if a row's sum of them might not be finite.
  std::optional<at::Tensor> Scaled(float scale) const;
  CheckedBatch& batch() { return batch_; }

 private:
  CheckedBatch batch_;
  std::vector<at::Tensor> gradients_;
};

}  // namespace recperf::internal
