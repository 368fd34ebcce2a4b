// Spreads the CPU's embedding kernels over libtorch's threads, and moves rows on any device.

#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "kernels/tbe_args.h"

namespace recperf::internal {

void LookupOnCpu(const kernels::Bags& bags, std::span<const kernels::Feature> features, float* out);
void QuantizedLookupOnCpu(const kernels::Bags& bags, std::span<const kernels::Feature> features,
                          QuantizedPrecision precision, float* out);
// Float32 [ids].
at::Tensor SampleWeightGradientsOnCpu(const kernels::Bags& bags,
                                      std::span<const kernels::Feature> features,
                                      const float* grad_output, float max_gradient);
void UpdateOnCpu(const kernels::Bags& bags, std::span<const kernels::Feature> features,
                 const float* grad_output, const kernels::Optimizer& optimizer);

// For a GPU, `moves.rows` and `moves.packed` must be pinned. The copy is done on return.
void MoveRowsAndWait(c10::Device device, const kernels::RowMoves& moves);

// Uninitialised host memory, pinned if it is for a GPU.
at::Tensor Staging(c10::Device device, at::IntArrayRef sizes, at::ScalarType dtype);

}  // namespace recperf::internal
