#include "lib/tbe/row_layout.h"

#include <algorithm>

#include "lib/core/arithmetic.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf {
namespace {

int64_t PaddedBytes(const TableLayout& table) {
  return table.state_offset +
         RoundUp(table.state_bytes, 4 * BytesOf(table[RowPart::kWeights].precision));
}

bool WithinATenth(int64_t bytes, int64_t of) { return bytes <= of + of / 10; }

}  // namespace

TableLayout::TableLayout(const TableConfig& table, const OptimizerConfig& optimizer)
    : state_offset(RoundUp(table.dim, 4) * BytesOf(table.precision)) {
  parts[0] = {0, table.dim, false, table.precision};
  const auto append = [&](RowPart part, bool scalar) {
    const Precision precision =
        part == RowPart::kMomentum1 ? optimizer.momentum1_precision : optimizer.momentum2_precision;
    parts[static_cast<size_t>(part)] = {state_offset + state_bytes, scalar ? 1 : table.dim, scalar,
                                        precision};
    state_bytes += scalar ? 4 : RoundUp(table.dim, 4) * BytesOf(precision);
  };
  switch (optimizer.kind) {
    case OptimizerKind::kSgd:
      break;
    case OptimizerKind::kRowwiseAdagrad:
      append(RowPart::kMomentum1, /*scalar=*/true);
      break;
    case OptimizerKind::kAdagrad:
      append(RowPart::kMomentum1, /*scalar=*/false);
      break;
    case OptimizerKind::kPartialRowwiseAdam:
      append(RowPart::kMomentum2, /*scalar=*/true);
      append(RowPart::kMomentum1, /*scalar=*/false);
      break;
    case OptimizerKind::kAdam:
      append(RowPart::kMomentum1, /*scalar=*/false);
      append(RowPart::kMomentum2, /*scalar=*/false);
      break;
  }
}

RowLayout::RowLayout(const TbeConfig& config, const SsdConfig& ssd)
    : pad_rows_(ssd.pad_rows),
      on_gpu_(config.gpu >= 0),
      offloading_(ssd.enable_optimizer_offloading) {
  for (const TableConfig& table : config.tables) {
    const TableLayout& layout = tables_.emplace_back(table, config.optimizer);
    weight_bytes_ = std::max(weight_bytes_, layout.state_offset);
    row_bytes_ = std::max(row_bytes_, PaddedBytes(layout));
  }
  const auto widest = [this](const TableLayout& table) { return PaddedBytes(table) == row_bytes_; };
  const bool alike = std::ranges::all_of(tables_, widest);
  for (int64_t t = 0; t < std::ssize(tables_); ++t) {
    const bool usual = pad_rows_ || (offloading_ && widest(tables_[t]) &&
                                     (alike || WithinATenth(row_bytes_, OwnBytes(t))));
    stored_bytes_.push_back(usual ? stored().bytes() : OwnBytes(t));
  }
}

int64_t RowLayout::OwnBytes(int64_t index) const {
  return tables_[index].state_offset + (offloading_ ? tables_[index].state_bytes : 0);
}

void RowLayout::Follow(const RowStore& store) {
  for (int64_t t = 0; t < std::ssize(tables_); ++t) {
    const int64_t bytes = store.row_bytes(t);
    if (bytes < OwnBytes(t) || bytes > row_bytes_) {
      throw InputError(
          StrFormat("the store's rows of table {} have {} bytes, but the TBE's have {}", t, bytes,
                    stored_bytes_[t]));
    }
    stored_bytes_[t] = bytes;
  }
}

RowSizes RowLayout::stored_sizes() const {
  RowSizes sizes;
  for (int64_t t = 0; t < std::ssize(tables_); ++t) sizes[t] = stored_bytes_[t];
  return sizes;
}

std::vector<int64_t> RowLayout::slot_bytes() const {
  std::vector<int64_t> slots;
  bool on_lines = true;
  bool on_vectors = true;
  for (size_t t = 0; t < tables_.size(); ++t) {
    const TableLayout& table = tables_[t];
    const int64_t bytes = slots.emplace_back(
        pad_rows_ ? row_bytes_
                  : std::max(table.state_offset + table.state_bytes, stored_bytes_[t]));
    on_lines &= WithinATenth(RoundUp(bytes, 64), std::max(bytes, PaddedBytes(table)));
    on_vectors &= WithinATenth(RoundUp(bytes, kGpuAlignment), bytes);
  }
  // Aligned rows are read faster, which is worth a tenth more memory.
  const int64_t alignment = on_lines ? 64 : on_vectors || on_gpu_ ? kGpuAlignment : 4;
  for (int64_t& bytes : slots) bytes = RoundUp(bytes, alignment);
  return slots;
}

}  // namespace recperf
