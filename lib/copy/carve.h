// Allocates many tensors at once.
//
// Carved tensors are contiguous, uninitialised, 64-byte aligned and disjoint. Neighbours share an
// allocation, on the CPU up to 16 MiB of it, which lives until the last of them is gone.
//
// On the CPU each has a storage of its own, and can be resized, shared or saved like any tensor. A
// GPU's allocator must know a storage for record_stream to work, so there the tensors of one dtype
// share theirs, as views do, and none may be resized.

#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

namespace recperf {

struct TensorSpec {
  at::IntArrayRef sizes;
  at::ScalarType dtype;
};

std::vector<at::Tensor> Carve(at::ArrayRef<TensorSpec> specs, at::Device device);

// One tensor with the sizes of each of `like`, and its dtype unless one is given.
std::vector<at::Tensor> CarveLike(at::TensorList like, at::Device device,
                                  std::optional<at::ScalarType> dtype = std::nullopt);

// The same, filled with zeros.
std::vector<at::Tensor> CarveZerosLike(at::TensorList like, at::Device device,
                                       std::optional<at::ScalarType> dtype = std::nullopt);

namespace internal {

// As CarveLike, for results that a user may keep one by one. Each has a storage of its own on any
// device, and none keeps more than 512 KiB of its neighbours alive.
std::vector<at::Tensor> SeparateLike(at::TensorList like, at::Device device);

}  // namespace internal

// As at::empty. A large CPU tensor is put on huge pages, because the page faults of its first use
// would otherwise cost several times as much as filling it.
at::Tensor EmptyOutput(at::IntArrayRef sizes, at::ScalarType dtype, at::Device device);

}  // namespace recperf
