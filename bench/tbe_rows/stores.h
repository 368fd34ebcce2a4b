// What the store and the ssd_tbe rows share.

#pragma once

#include <cstdint>
#include <filesystem>
#include <format>

#include "bench/harness/row.h"
#include "lib/store/row_store.h"

namespace recperf::bench {

// Both sides get write buffers of one eighth of the data.
inline StoreOptions OurStore(const std::filesystem::path& scratch, int64_t data_bytes,
                             StoreKind kind = StoreKind::kRocksDb) {
  return {.directory = scratch / "ours", .write_buffer_bytes = data_bytes / 8 + 1, .kind = kind};
}

// The default of FBGEMM's own SSD benchmark.
inline constexpr int64_t kFbgemmShards = 8;

// FBGEMM's options, with a thread for each shard.
inline StoreOptions FbgemmStore(const std::filesystem::path& scratch, int64_t data_bytes,
                                int64_t shards) {
  return {.directory = scratch / std::format("baseline-{}", shards),
          .tuning = RocksDbTuning::kFbgemm,
          .shards = shards,
          .io_threads = shards,
          .write_buffer_bytes = data_bytes / 8 + 1};
}

// Of a store row: ours, two baselines and the raw file. A store can take five times its data before
// it compacts.
inline int64_t StoreRowDisk(int64_t data_bytes, bool baselines) {
  return (baselines ? 16 : 5) * data_bytes;
}

// Skips the row unless the disk has room.
inline void RequireDisk(const std::filesystem::path& folder, int64_t needed) {
  const auto available = static_cast<int64_t>(std::filesystem::space(folder).available);
  if (needed <= available) return;
  throw SkipRow(
      std::format("needs {} MiB in --ssd-dir; {} MiB are free", needed >> 20, available >> 20));
}

}  // namespace recperf::bench
