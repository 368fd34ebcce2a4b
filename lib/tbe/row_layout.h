// Where a row's bytes are, in the cache and in the store. It is FBGEMM's layout:
//
//   weights, padded to a multiple of 4 | optimizer state, padded to 4 weights
//
// The state is row-wise Adagrad's s; or Adagrad's sums; or partial Adam's v in 4 bytes, then m; or
// Adam's m, then v. With optimizer offloading off, the stored row ends after the weights. A cached
// row always has its state, so that the kernels need not know.
//
// The widest tables' rows have the store's usual size, unless others are narrower and that padding
// exceeds a tenth. All other rows end after their state, unless SsdConfig::pad_rows or an earlier
// release has filled them up with zeros.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lib/core/arithmetic.h"
#include "lib/store/row_store.h"
#include "lib/tbe/config.h"

namespace recperf {

enum class RowPart { kWeights, kMomentum1, kMomentum2 };

struct PartLayout {
  int64_t offset = 0;  // in bytes
  int64_t width = 0;   // in elements; 0 if the optimizer has no such state
  bool scalar = false;
  Precision precision = Precision::kFloat32;

  int64_t bytes() const { return width * BytesOf(precision); }
};

struct TableLayout {
  TableLayout(const TableConfig& table, const OptimizerConfig& optimizer);

  const PartLayout& operator[](RowPart part) const { return parts[static_cast<size_t>(part)]; }

  std::array<PartLayout, 3> parts;
  int64_t state_offset;
  int64_t state_bytes = 0;  // a multiple of 4
};

class RowLayout {
 public:
  // Of every row in a GPU's cache, so that it can load four floats at once.
  static constexpr int64_t kGpuAlignment = 16;

  // For a new store.
  RowLayout(const TbeConfig& config, const SsdConfig& ssd);
  // Takes on the sizes that the store has. Throws InputError if a row would not fit.
  void Follow(const RowStore& store);

  const TableLayout& table(int64_t index) const { return tables_[index]; }
  bool offloading() const { return offloading_; }
  // Of the widest table.
  RowFormat stored() const { return {weight_bytes_, offloading_ ? row_bytes_ - weight_bytes_ : 0}; }
  int64_t stored_bytes(int64_t index) const { return stored_bytes_[index]; }
  RowSizes stored_sizes() const;
  // By table.
  std::vector<int64_t> slot_bytes() const;
  // No slot is larger.
  int64_t cached_bytes() const { return RoundUp(row_bytes_, 64); }
  // What each row of a table takes in host memory, cached or not.
  int64_t state_bytes_in_memory(int64_t index) const {
    return offloading_ ? 0 : tables_[index].state_bytes;
  }

 private:
  int64_t OwnBytes(int64_t index) const;

  std::vector<TableLayout> tables_;
  std::vector<int64_t> stored_bytes_;
  bool pad_rows_;
  bool on_gpu_;
  bool offloading_;
  int64_t weight_bytes_ = 0;
  int64_t row_bytes_ = 0;
};

}  // namespace recperf
