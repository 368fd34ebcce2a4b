// What the gather benchmarks are compared with.

#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace recperf::bench {

// One allocation and one copy per tensor. On the CPU that is `to(copy=true)`. With a GPU on either
// side it is FBGEMM's scheme: cudaMemcpy2DAsync at rank 2, else a flat copy after contiguous(), on
// the source's stream, between two events if the target is another GPU.
std::vector<at::Tensor> CopyEach(at::TensorList inputs, at::Device target);
void CopyEachOut(at::TensorList outputs, at::TensorList inputs);

// CopyEachOut within one GPU, captured once as a CUDA graph. The result replays it on the current
// stream. It is empty if an input has to be made contiguous first.
std::function<void()> CopyEachAsGraph(at::TensorList outputs, at::TensorList inputs);

// The sum of the first two inputs, then `add_` of each other one.
at::Tensor AddEach(at::TensorList inputs);

// The ceiling of a copy: BareCopy with `pages` on libtorch's threads, or one plain CUDA copy for
// each pair. All tensors are contiguous, and the outputs are on one device. On the CPU an input
// that is shorter than its output is repeated.
void PlainCopy(at::TensorList outputs, at::TensorList inputs, int pages = 0);

// Tries PlainCopy on CPU tensors, and returns the `pages` that make it fastest.
int FastestPlainCopy(at::TensorList outputs, at::TensorList inputs);

}  // namespace recperf::bench
