// Where the embedding kernels' tables and arrays are. Plain host code.

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "kernels/cuda/embedding.h"
#include "kernels/cuda/sort.h"

namespace recperf::kernels::cuda {
namespace {

bool AlignedTo(const Field& field, int64_t bytes) {
  return (reinterpret_cast<uintptr_t>(field.data) | field.stride) % bytes == 0;
}

bool HasWholeQuads(const Field& field) { return AlignedTo(field, 4 * BytesOf(field.precision)); }

bool IsQuick(const Feature& feature, OptimizerKind optimizer) {
  const RowArray& table = feature.table;
  constexpr int64_t kMostColumns = 128;  // four for each lane
  if (table.dim > kMostColumns || (table.dim | feature.out_offset | feature.out_stride) % 4 != 0 ||
      !HasWholeQuads(table.weights)) {
    return false;
  }
  switch (optimizer) {
    case OptimizerKind::kSgd:
    case OptimizerKind::kRowwiseAdagrad:
      return true;
    case OptimizerKind::kPartialRowwiseAdam:
      return AlignedTo(table.momentum1, 4);  // it shares a row with one scalar
    case OptimizerKind::kAdagrad:
      return HasWholeQuads(table.momentum1);
    case OptimizerKind::kAdam:
      return HasWholeQuads(table.momentum1) && HasWholeQuads(table.momentum2);
  }
  __builtin_unreachable();
}

}  // namespace

FeatureTable::FeatureTable(std::vector<GpuFeature> features, OptimizerKind optimizer)
    : on_host(std::move(features)) {
  // The tables of a cache share one array, and so one range of keys.
  struct Keys {
    int64_t count = 0;
    int64_t first = -1;
  };
  std::unordered_map<const std::byte*, Keys> by_array;
  // A run may have uses in any feature of its table.
  std::unordered_set<int64_t> slow_tables;
  for (const GpuFeature& feature : on_host) {
    if (!IsQuick(feature, optimizer)) slow_tables.insert(feature.table_index);
    int64_t& count = by_array[feature.table.weights.data].count;
    count = std::max(count, feature.table.rows);
  }
  for (GpuFeature& feature : on_host) {
    Keys& keys = by_array[feature.table.weights.data];
    if (keys.first < 0) keys.first = std::exchange(pruned_key, pruned_key + keys.count);
    feature.first_key = keys.first;
    feature.quick = slow_tables.contains(feature.table_index) ? 0 : 1;
    const auto dim = static_cast<int32_t>(feature.table.dim);
    widest = std::max(widest, dim);
    if (feature.quick != 0) widest_quick = std::max(widest_quick, dim);
    all_quick &= feature.quick != 0;
  }
}

Listing::Listing(const Batch& batch, const FeatureTable& features, std::byte* block)
    : ids(batch.ids),
      num_bags(batch.num_bags),
      num_ids(batch.num_ids),
      pruned_key(features.pruned_key),
      key_bits(static_cast<int32_t>(std::bit_width(static_cast<uint64_t>(pruned_key) | 1))),
      chunk_stride((features.widest + 3) / 4 * 4) {
  const auto take = [&]<class T>(T*& array, int64_t count) {
    constexpr int64_t kAlignment = 256;
    array = block == nullptr || count == 0 ? nullptr : reinterpret_cast<T*>(block + bytes);
    bytes += (count * static_cast<int64_t>(sizeof(T)) + kAlignment - 1) / kAlignment * kAlignment;
  };
  take(offsets, int64_t{num_bags} + 1);
  take(rows, num_ids);
  take(sample_weights, batch.sample_weights == nullptr ? 0 : num_ids);
  take(counts, 1);
  take(optimizer, 1);
  take(uses, num_ids);
  take(sorted_uses, num_ids);
  for (void** array : {&keys, &sorted_keys}) {
    uint32_t* words = nullptr;
    take(words, int64_t{num_ids} * (key_bits > 32 ? 2 : 1));
    *array = words;
  }
  take(positions, num_ids);
  take(sorted_positions, num_ids);
  take(runs, num_ids);
  take(chunks, num_ids / kHotUses);
  take(chunk_sums, int64_t{num_ids} / kHotUses * chunk_stride);
  sort_bytes = num_ids == 0 ? 0 : SortBytes(num_ids, key_bits);
  take(sort_space, sort_bytes);
}

}  // namespace recperf::kernels::cuda
