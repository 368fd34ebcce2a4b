#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/embedding_init.h"
#include "kernels/row_rules.h"
#include "lib/tbe/config.h"

namespace recperf::internal {

// The weights of a row that nothing has changed, in its table's precision.
inline void WriteFirstWeights(const TbeConfig& config, RowKey key, std::byte* row) {
  const TableConfig& table = config.tables[key.table];
  const InitRange range = InitRangeOf(config, key.table);
  kernels::cpu::FillFirstWeights(row, table.precision, table.dim,
                                 kernels::RowSeed(config.seed, key.table, key.id), range.lower,
                                 range.upper);
}

}  // namespace recperf::internal
