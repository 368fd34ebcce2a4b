// Strided copies with the result that a plain loop gives, for the planner and both copy kernels.

#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "lib/copy/copy_planner.h"

namespace recperf::test {

using Random = std::mt19937_64;
using Sizes = std::vector<int64_t>;

// From `low` to `high`, both included.
inline int64_t Draw(Random& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

struct CopyCase {
  Sizes sizes;
  Sizes src_strides;
  Sizes dst_strides;
  int64_t element_bytes = 1;
  int64_t src_shift = 0;  // bytes past a 16-byte boundary
  int64_t dst_shift = 0;
};

// Ranks 0 to 8: contiguous, padded, permuted and expanded, at any alignment.
CopyCase RandomCopy(Random& random);

// Owns the memory of its copies. A source ends where its allocation does, so AddressSanitizer sees
// a read past it. A destination has guard bytes on both sides.
class CopyBatch {
 public:
  CopyBatch() = default;
  CopyBatch(Random& random, int64_t copies);

  void Add(const CopyCase& copy);
  const CopyPlanner& planner() const { return planner_; }

  // Compares every destination, gaps and guards included, and then clears it for another run.
  testing::AssertionResult Arrived();
  // The bytes that differ from a cleared destination. No source byte looks like a cleared one.
  int64_t BytesWritten() const;

 private:
  struct Memory {
    CopyCase copy;
    std::vector<uint8_t> src;
    std::vector<uint8_t> dst;
    std::vector<uint8_t> expected;
  };

  std::vector<Memory> memory_;
  CopyPlanner planner_;
};

}  // namespace recperf::test
