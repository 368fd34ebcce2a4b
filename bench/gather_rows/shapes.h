// The inputs of a gather benchmark, and the flags that describe the user's own. Needs no libtorch.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace recperf::bench {

struct Shape {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;  // in elements; empty for a contiguous tensor

  int64_t Elements() const;
  // The elements from its first to its last in memory.
  int64_t Extent() const;

  bool operator==(const Shape&) const = default;
};

inline std::vector<Shape> Repeat(int64_t count, const Shape& shape) {
  return std::vector<Shape>(count, shape);
}

// `elements`, a power of two, spread evenly over `rank` dimensions. Rank 0 is a scalar.
Shape CubeOf(int64_t elements, int rank);

// `shapes` is a comma-separated list such as "256*16x16,1024,scalar": sizes joined by x, with an
// optional count. `strides` is empty or has an entry for each of those, such as "1x16,-,-", where
// "-" is contiguous. Throws InputError, also past 65,536 tensors, 16 dimensions or 2^40 elements.
std::vector<Shape> ParseShapes(const std::string& shapes, const std::string& strides);

}  // namespace recperf::bench
