// Picks a device's embedding kernels. As in launch.h, CPU work is done on return, and CUDA work is
// queued on libtorch's current stream of that device.

#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "kernels/tbe_args.h"

namespace recperf::internal {

// One batch, for its forward and its backward pass. `out`, `grad_output` and the features' rows are
// memory of the device.
class EmbeddingLaunch {
 public:
  // `bags` is host memory, and must outlive this object.
  EmbeddingLaunch(c10::Device device, const kernels::Bags& bags) : device_(device), bags_(bags) {}

  void Lookup(std::span<const kernels::Feature> features, float* out);
  // REQUIRES: the CPU.
  void QuantizedLookup(std::span<const kernels::Feature> features, QuantizedPrecision precision,
                       float* out);
  // Float32 [ids], on the device.
  at::Tensor SampleWeightGradients(std::span<const kernels::Feature> features,
                                   const float* grad_output, float max_gradient);
  void Update(std::span<const kernels::Feature> features, const float* grad_output,
              const kernels::Optimizer& optimizer);

 private:
  // Calls launch(batch, stream) with everything on the GPU, and that GPU current.
  template <class Launch>
  void OnGpu(std::span<const kernels::Feature> features, const Launch& launch);

  c10::Device device_;
  kernels::Bags bags_;
  at::Tensor uploaded_;  // holds the arrays of uploaded_bags_
  kernels::Bags uploaded_bags_{};
};

// For a GPU, `moves.rows` and `moves.packed` must be pinned. The copy is done on return.
void MoveRowsAndWait(c10::Device device, const kernels::RowMoves& moves);

// Uninitialised host memory, pinned if it is for a GPU.
at::Tensor Staging(c10::Device device, at::IntArrayRef sizes, at::ScalarType dtype);

}  // namespace recperf::internal
