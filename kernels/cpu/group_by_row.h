// Turns one table's part of a batch around: from the rows of each bag to the bags of each row.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/tbe_args.h"

namespace recperf::kernels::cpu {

// One appearance of a row in a bag.
struct RowUse {
  int64_t row;
  int32_t gradient;  // its bag's row in TableUses::gradients
  int32_t position;  // in the batch
};

struct TableUses {
  // A row's uses are adjacent, and in the order of their positions. That order fixes the rounding
  // of its gradient, whatever number the row has.
  std::vector<RowUse> uses;
  // So many of the first are their rows' only uses. They keep the batch's order, in which each
  // bag's gradient is fetched just once.
  int64_t num_single;
  int64_t num_bags;
  // [num_bags, dim], clipped. They are copied unless the output's gradient has them so. There they
  // are often a power of two apart, and would share a few cache sets.
  const float* gradients;
  std::unique_ptr<float[]> copy_of_gradients;
  // ScaleOfUse (row_rules.h) by position; null if all are 1.
  const float* scales;
};

// `features` are all those of one table. Where needed, it fills in their positions of `scales`.
// The result may point into `grad_output`.
TableUses GroupByRow(const Bags& bags, std::span<const Feature* const> features,
                     const float* grad_output, float max_gradient, float* scales);

}  // namespace recperf::kernels::cpu
