// Where a row's bytes are, in the cache and in the store. It is FBGEMM's layout:
//
//   weights, padded to a multiple of 4 | optimizer state, padded to 4 weights | zeros
//
// The state is Adagrad's s; or partial Adam's v in 4 bytes, then m; or Adam's m, then v. It follows
// the table's own weights, and all rows are as wide as the widest table needs. With optimizer
// offloading off, the stored row has weights and zeros only. A cached row always has its state, so
// that the kernels need not know.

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
  RowLayout(const TbeConfig& config, const SsdConfig& ssd);

  const TableLayout& table(int64_t index) const { return tables_[index]; }
  bool offloading() const { return offloading_; }
  RowFormat stored() const { return {weight_bytes_, offloading_ ? row_bytes_ - weight_bytes_ : 0}; }
  // Cached rows start on cache lines.
  int64_t cached_bytes() const { return RoundUp(row_bytes_, 64); }
  // What each row of a table takes in host memory, cached or not.
  int64_t state_bytes_in_memory(int64_t index) const {
    return offloading_ ? 0 : tables_[index].state_bytes;
  }

 private:
  std::vector<TableLayout> tables_;
  bool offloading_;
  int64_t weight_bytes_ = 0;
  int64_t row_bytes_ = 0;
};

}  // namespace recperf
