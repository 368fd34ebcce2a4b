#pragma once

#include <cassert>
#include <cstdint>

namespace recperf {

// The least multiple of `step` that is not below `value`.
constexpr int64_t RoundUp(int64_t value, int64_t step) {
  assert(value >= 0 && step > 0);
  return (value + step - 1) / step * step;
}

}  // namespace recperf
