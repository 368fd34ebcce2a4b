#include "lib/tbe/batch.h"

#include <algorithm>
#include <numeric>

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

}  // namespace

void ReplaceBadIds(const TbeConfig& config, int64_t table, int64_t lowest, std::span<int64_t> ids,
                   BoundsErrors& errors) {
  const int64_t rows = config.tables[table].rows;
  const int64_t last = rows == kUnboundedRows ? INT64_MAX : rows - 1;
  // One unsigned comparison tests both ends.
  const uint64_t span = static_cast<uint64_t>(last) - lowest;
  for (int64_t& id : ids) {
    if (static_cast<uint64_t>(id) - lowest <= span) [[likely]]
      continue;
    if (errors.count++ == 0) {
      errors.first = StrFormat("id {} is not in {}, whose ids are 0 to {}", id,
                               TableLabel(config, table), last);
      errors.first_is_id = true;
    }
    id = 0;
  }
}

CheckedBatch CheckBatch(const TbeConfig& config, std::vector<int64_t> ids,
                        std::vector<int64_t> offsets) {
  CheckedBatch checked{.offsets = std::move(offsets),
                       .batch = {.ids = std::move(ids), .tables = config.feature_table_map}};
  IdBatch& batch = checked.batch;
  const int64_t num_ids = std::ssize(batch.ids);
  ClampOffsets(checked.offsets, num_ids, checked.errors);
  // These are in no bag.
  std::fill_n(batch.ids.begin(), checked.offsets.front(), kPrunedId);

  const int64_t features = std::ssize(batch.tables);
  checked.output_rows = (std::ssize(checked.offsets) - 1) / features;
  for (int64_t f = 0; f <= features; ++f) {
    checked.first_bags.push_back(f * checked.output_rows);
    batch.starts.push_back(checked.offsets[checked.first_bags[f]]);
  }
  batch.starts[0] = 0;
  for (int64_t f = 0; f < features && config.bounds_check != BoundsCheck::kNone; ++f) {
    ReplaceBadIds(
        config, batch.tables[f], kPrunedId,
        std::span(batch.ids).subspan(batch.starts[f], batch.starts[f + 1] - batch.starts[f]),
        checked.errors);
  }

  if (config.tables[0].pooling == Pooling::kNone) {
    checked.output_rows = num_ids;
    checked.first_bags = batch.starts;
    checked.offsets.resize(num_ids + 1);
    std::iota(checked.offsets.begin(), checked.offsets.end(), 0);
  }
  return checked;
}

}  // namespace recperf::internal
