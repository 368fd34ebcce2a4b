// A batch as the TBE keeps it: checked, corrected and cut into features. Needs no libtorch.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/tbe/config.h"
#include "lib/tbe/row_source.h"

namespace recperf::internal {

// The bad ids and offsets that were met.
struct BoundsErrors {
  int64_t count = 0;
  std::string first;
  bool first_is_id = false;
};

struct CheckedBatch {
  int64_t output_rows;
  // Without pooling, each id is a bag.
  std::vector<int64_t> offsets;
  std::vector<int64_t> first_bags;  // of each feature, then the number of bags
  IdBatch batch;                    // one run per feature
  BoundsErrors errors;
};

// Corrects what is bad as BoundsCheck::kIgnore describes. REQUIRES: `offsets` has features * B + 1
// entries.
CheckedBatch CheckBatch(const TbeConfig& config, std::vector<int64_t> ids,
                        std::vector<int64_t> offsets);

// Replaces the ids that are not in the table by 0. `lowest` is 0, or kPrunedId to let that pass.
void ReplaceBadIds(const TbeConfig& config, int64_t table, int64_t lowest, std::span<int64_t> ids,
                   BoundsErrors& errors);

}  // namespace recperf::internal
