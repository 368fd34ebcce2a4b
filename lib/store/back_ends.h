// What OpenStore chooses between. It puts the checks that both need around them, so a back end
// REQUIRES valid keys, a row for each, a snapshot of its own, no use after a failed Write, and no
// change or Drain if it is read-only.

#pragma once

#include <cstdint>
#include <memory>

#include "lib/store/row_store.h"

namespace recperf::internal {

// Where RocksDB cuts its files. A store of 1 TB then has from 120 to 300, which can all stay open
// under the usual limit of 1,024.
inline constexpr int64_t kRocksDbFileBytes = int64_t{8} << 30;

// REQUIRES: validated options and format.
std::unique_ptr<RowStore> NewRocksDbStore(const StoreOptions& options, RowFormat format,
                                          const RowSizes& sizes,
                                          int64_t file_bytes = kRocksDbFileBytes);
std::unique_ptr<RowStore> NewDirectStore(const StoreOptions& options, RowFormat format,
                                         const RowSizes& sizes);

}  // namespace recperf::internal
