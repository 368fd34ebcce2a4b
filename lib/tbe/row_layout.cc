#include "lib/tbe/row_layout.h"

#include <algorithm>

#include "lib/core/arithmetic.h"

namespace recperf {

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
    : offloading_(ssd.enable_optimizer_offloading) {
  for (const TableConfig& table : config.tables) {
    const TableLayout& layout = tables_.emplace_back(table, config.optimizer);
    weight_bytes_ = std::max(weight_bytes_, layout.state_offset);
    row_bytes_ = std::max(row_bytes_, layout.state_offset + RoundUp(layout.state_bytes,
                                                                    4 * BytesOf(table.precision)));
  }
}

}  // namespace recperf
