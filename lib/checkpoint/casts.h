// Which changes of dtype a load may make: those that keep each value, or round one floating-point
// number to another.

#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

namespace recperf::internal {

// False if that holds whatever the values are.
bool CastMayFail(at::ScalarType from, at::ScalarType to);

// For the first value that fails, something like "300 would become 44". REQUIRES: a CPU tensor.
std::optional<std::string> CastFault(const at::Tensor& values, at::ScalarType to);

}  // namespace recperf::internal
