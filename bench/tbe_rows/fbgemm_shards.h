// How many RocksDB shards the SSD baseline gets. FBGEMM reads and writes each shard on a thread of
// its own, so `ssd_rocksdb_shards` is the one way for its users to set the reads in flight.

#pragma once

#include <cstdint>
#include <filesystem>

namespace recperf::bench {

enum class StoreUse { kReads, kWrites, kReadsAndWrites };

// The fastest count for random batches of such a store. The trial fills real stores of up to 64 MiB
// in `ssd_dir`, which takes seconds, so a process makes it once for stores of about one size. It
// raises the process's limit of open files as far as it may, and tries no count that needs more.
int64_t BestFbgemmShards(const std::filesystem::path& ssd_dir, int64_t rows, int64_t row_bytes,
                         StoreUse use);

}  // namespace recperf::bench
