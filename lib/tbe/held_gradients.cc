#include "lib/tbe/held_gradients.h"

#include <ATen/ATen.h>

#include <cmath>
#include <limits>
#include <utility>

namespace recperf::internal {

HeldGradients::HeldGradients(CheckedBatch batch, const at::Tensor& gradients)
    : batch_(std::move(batch)), gradients_{gradients.detach().flatten().clone()} {}

void HeldGradients::CheckRoomFor(const CheckedBatch& batch) const {
  TORCH_CHECK(batch_.offsets.size() + batch.offsets.size() <= INT32_MAX &&
                  batch_.batch.ids.size() + batch.batch.ids.size() <= INT32_MAX,
              "TBE: hold_gradients holds at most 2^31 - 1 bags, and as many ids; call "
              "apply_gradients");
}

void HeldGradients::Add(const CheckedBatch& batch, const at::Tensor& gradients) {
  gradients_.push_back(gradients.detach().flatten().clone());
  Append(batch_, batch);
}

std::optional<at::Tensor> HeldGradients::Scaled(float scale) const {
  at::Tensor all = at::cat(gradients_).mul_(scale);
  if (all.numel() == 0) return all;
  double weights = batch_.sample_weights.empty() ? static_cast<double>(batch_.batch.ids.size()) : 0;
  for (const float weight : batch_.sample_weights) weights += std::abs(weight);
  // No sum exceeds this, and a NaN anywhere makes it NaN.
  const double bound = at::linalg_vector_norm(all, INFINITY).cpu().item<double>() * weights;
  if (bound <= std::numeric_limits<float>::max()) return all;
  return std::nullopt;
}

}  // namespace recperf::internal
