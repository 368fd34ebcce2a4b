#include "lib/tbe/batch.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "lib/core/text.h"

namespace recperf::internal {
namespace {

void ClampOffsets(std::vector<int64_t>& offsets, int64_t num_ids, BoundsErrors& errors) {
  const auto falls = std::ranges::is_sorted_until(offsets);
  if (offsets.front() != 0 || offsets.back() != num_ids) {
    errors.first =
        StrFormat("offsets must run from 0 to the number of indices, {}, but run from {} to {}",
                  num_ids, offsets.front(), offsets.back());
  } else if (falls != offsets.end()) {
    errors.first = StrFormat("offsets fall at entry {}", falls - offsets.begin());
  } else {
    return;
  }
  int64_t lowest = 0;
  for (int64_t& offset : offsets) {
    lowest = &offset == &offsets.back() ? num_ids : std::clamp(offset, lowest, num_ids);
    errors.count += offset == lowest ? 0 : 1;
    offset = lowest;
  }
  errors.count = std::max<int64_t>(errors.count, 1);
}

void LayOutUnpooled(const TbeConfig& config, CheckedBatch& checked) {
  const IdBatch& batch = checked.batch;
  const int64_t dim = config.tables[0].dim;
  checked.output_sizes = {std::ssize(batch.ids), dim};
  checked.offsets.resize(batch.ids.size() + 1);
  std::iota(checked.offsets.begin(), checked.offsets.end(), 0);
  for (size_t f = 0; f < batch.tables.size(); ++f) {
    checked.blocks.push_back(
        {batch.tables[f], batch.starts[f], batch.starts[f + 1], batch.starts[f] * dim, dim});
  }
}

void LayOutSideBySide(const TbeConfig& config, int64_t size, CheckedBatch& checked) {
  const int64_t width = OutputWidth(config);
  checked.output_sizes = {size, width};
  int64_t column = 0;
  for (const int64_t table : config.feature_table_map) {
    const int64_t first = std::ssize(checked.blocks) * size;
    checked.blocks.push_back({table, first, first + size, column, width});
    column += config.tables[table].dim;
  }
}

// Bags are ordered by feature and then by rank, and their outputs the other way round.
void LayOutByRank(const TbeConfig& config, const BatchSizes& sizes, CheckedBatch& checked) {
  int64_t bags = 0;
  for (size_t f = 0; f < sizes.size(); ++f) {
    const int64_t table = config.feature_table_map[f];
    for (const int64_t size : sizes[f]) {
      checked.blocks.push_back({table, bags, bags + size, 0, config.tables[table].dim});
      bags += size;
    }
  }
  const size_t ranks = sizes[0].size();
  int64_t floats = 0;
  for (size_t r = 0; r < ranks; ++r) {
    for (size_t f = 0; f < sizes.size(); ++f) {
      BagBlock& block = checked.blocks[f * ranks + r];
      block.out_offset = std::exchange(floats, floats + sizes[f][r] * block.out_stride);
    }
  }
  checked.output_sizes = {floats};
}

int64_t OutputFloats(const CheckedBatch& checked) {
  return std::reduce(checked.output_sizes.begin(), checked.output_sizes.end(), int64_t{1},
                     std::multiplies<>());
}

}  // namespace

void ReplaceBadIds(const TbeConfig& config, int64_t table, int64_t lowest, std::span<int64_t> ids,
                   BoundsErrors& errors) {
  const int64_t rows = config.tables[table].rows;
  const int64_t last = rows == kUnboundedRows ? INT64_MAX : rows - 1;
  // One unsigned comparison tests both ends.
  const uint64_t count = static_cast<uint64_t>(last) - lowest + 1;
  for (int64_t& id : ids) {
    if (static_cast<uint64_t>(id) - lowest < count) [[likely]]
      continue;
    if (errors.count++ == 0) {
      errors.first =
          StrFormat("id {} is not in {}, {}", id, TableLabel(config, table),
                    rows == 0 ? "which has no rows" : StrFormat("whose ids are 0 to {}", last));
      errors.first_is_id = true;
    }
    id = rows == 0 ? kPrunedId : 0;
  }
}

CheckedBatch CheckBatch(const TbeConfig& config, std::vector<int64_t> ids,
                        std::vector<int64_t> offsets, const BatchSizes& sizes) {
  CheckedBatch checked{.offsets = std::move(offsets),
                       .batch = {.ids = std::move(ids), .tables = config.feature_table_map}};
  IdBatch& batch = checked.batch;
  ClampOffsets(checked.offsets, std::ssize(batch.ids), checked.errors);
  // These are in no bag.
  std::fill_n(batch.ids.begin(), checked.offsets.front(), kPrunedId);

  const int64_t features = std::ssize(batch.tables);
  const int64_t size = (std::ssize(checked.offsets) - 1) / features;
  batch.starts.reserve(features + 1);
  batch.starts.push_back(0);
  for (int64_t f = 0, bags = 0; f < features; ++f) {
    bags += sizes.empty() ? size : std::reduce(sizes[f].begin(), sizes[f].end());
    batch.starts.push_back(checked.offsets[bags]);
    if (config.bounds_check == BoundsCheck::kNone) continue;
    ReplaceBadIds(config, batch.tables[f], kPrunedId,
                  std::span(batch.ids).subspan(batch.starts[f], batch.run(f).size()),
                  checked.errors);
  }

  checked.blocks.reserve(features);
  if (config.tables[0].pooling == Pooling::kNone) {
    LayOutUnpooled(config, checked);
  } else if (sizes.empty()) {
    LayOutSideBySide(config, size, checked);
  } else {
    LayOutByRank(config, sizes, checked);
  }
  return checked;
}

CheckedBatch LayOutBatch(const TbeConfig& config, int64_t num_bags, int64_t num_ids,
                         const BatchSizes& sizes) {
  CheckedBatch layout;
  layout.blocks.reserve(config.feature_table_map.size());
  if (sizes.empty()) {
    LayOutSideBySide(config, num_bags / std::ssize(config.feature_table_map), layout);
  } else {
    LayOutByRank(config, sizes, layout);
  }
  if (config.tables[0].pooling == Pooling::kNone) layout.output_sizes[0] = num_ids;
  return layout;
}

void Append(CheckedBatch& all, const CheckedBatch& more) {
  const int64_t ids = std::ssize(all.batch.ids);
  const int64_t floats = OutputFloats(all);
  // The bag between the two is in no block. It takes any ids that are in no bag of `more`.
  const int64_t bags = std::ssize(all.offsets);
  for (const int64_t offset : more.offsets) all.offsets.push_back(ids + offset);
  for (const BagBlock& block : more.blocks) {
    all.blocks.push_back({block.table, bags + block.first_bag, bags + block.end_bag,
                          floats + block.out_offset, block.out_stride});
  }
  all.output_sizes = {floats + OutputFloats(more)};
  all.batch.ids.insert(all.batch.ids.end(), more.batch.ids.begin(), more.batch.ids.end());
  for (size_t r = 0; r < more.batch.tables.size(); ++r) {
    all.batch.tables.push_back(more.batch.tables[r]);
    all.batch.starts.push_back(ids + more.batch.starts[r + 1]);
  }
  if (all.sample_weights.empty() && more.sample_weights.empty()) return;
  all.sample_weights.resize(all.batch.ids.size(), 1);
  std::ranges::copy(more.sample_weights, all.sample_weights.begin() + ids);
}

std::unique_ptr<Lease> Acquire(RowSource& source, CheckedBatch& checked) {
  IdBatch& batch = checked.batch;
  return source.Acquire({std::exchange(batch.ids, {}), batch.starts, batch.tables, batch.training});
}

void ForEachLease(RowSource& source, int64_t table, std::span<const int64_t> ids, int64_t row_bytes,
                  const std::function<void(int64_t, Lease&)>& work) {
  const int64_t rows_at_once = std::min<int64_t>(1 << 14, (8 << 20) / row_bytes);
  for (int64_t first = 0; first < std::ssize(ids); first += rows_at_once) {
    const auto some = ids.subspan(first, std::min(rows_at_once, std::ssize(ids) - first));
    work(first, *source.Acquire({{some.begin(), some.end()}, {0, std::ssize(some)}, {table}}));
  }
}

kernels::Bags BagsOf(const CheckedBatch& checked, std::span<const int64_t> ids,
                     std::span<const int64_t> rows) {
  return {checked.offsets.data(),
          std::ssize(checked.offsets) - 1,
          rows.data(),
          ids.data(),
          checked.sample_weights.empty() ? nullptr : checked.sample_weights.data(),
          std::ssize(rows)};
}

std::vector<kernels::Feature> FeaturesOf(const TbeConfig& config, const CheckedBatch& checked,
                                         const RowSource& source) {
  std::vector<kernels::Feature> features;
  features.reserve(checked.blocks.size());
  for (const BagBlock& block : checked.blocks) {
    const bool same = !features.empty() && features.back().table_index == block.table;
    features.push_back({same ? features.back().table : source.Rows(block.table), block.table,
                        block.first_bag, block.end_bag, block.out_offset, block.out_stride,
                        config.tables[block.table].pooling == Pooling::kMean});
  }
  return features;
}

}  // namespace recperf::internal
