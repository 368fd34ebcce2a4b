// A batch as the TBE keeps it: checked, corrected and cut into features. Needs no libtorch.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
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

// Bags of one feature whose outputs are evenly spaced.
struct BagBlock {
  int64_t table;
  int64_t first_bag;
  int64_t end_bag;
  int64_t out_offset;
  int64_t out_stride;
};

struct CheckedBatch {
  std::vector<int64_t> output_sizes;
  // Without pooling, each id is a bag.
  std::vector<int64_t> offsets;
  std::vector<BagBlock> blocks;
  IdBatch batch;                      // one run per feature; a lease takes its ids
  std::vector<float> sample_weights;  // empty, or one for each id
  BoundsErrors errors;
};

// The batch size of each feature on each rank. Empty if all features have one.
using BatchSizes = std::vector<std::vector<int64_t>>;

// Corrects what is bad as BoundsCheck::kIgnore describes. REQUIRES: `offsets` has an entry for each
// bag and one more, and `sizes` has as many ranks for each feature.
CheckedBatch CheckBatch(const TbeConfig& config, std::vector<int64_t> ids,
                        std::vector<int64_t> offsets, const BatchSizes& sizes);

// Only the output's sizes and the blocks. Without pooling, these still hold the caller's bags.
CheckedBatch LayOutBatch(const TbeConfig& config, int64_t num_bags, int64_t num_ids,
                         const BatchSizes& sizes);

// Makes one batch of two. Its output is 1-D: that of `all`, then that of `more`.
void Append(CheckedBatch& all, const CheckedBatch& more);

// The ids go to the source, and the rest of the batch stays.
std::unique_ptr<Lease> Acquire(RowSource& source, CheckedBatch& checked);

// Calls work(position of its first id, lease) for a few of the ids at a time. That bounds how far a
// long list overflows a cache.
void ForEachLease(RowSource& source, int64_t table, std::span<const int64_t> ids, int64_t row_bytes,
                  const std::function<void(int64_t, Lease&)>& work);

// What the kernels take. It points into the arguments.
kernels::Bags BagsOf(const CheckedBatch& checked, std::span<const int64_t> ids,
                     std::span<const int64_t> rows);
std::vector<kernels::Feature> FeaturesOf(const TbeConfig& config, const CheckedBatch& checked,
                                         const RowSource& source);

// Replaces the ids that are not in the table by 0, or by kPrunedId if it has no rows. `lowest` is
// 0, or kPrunedId to let that pass.
void ReplaceBadIds(const TbeConfig& config, int64_t table, int64_t lowest, std::span<int64_t> ids,
                   BoundsErrors& errors);

}  // namespace recperf::internal
