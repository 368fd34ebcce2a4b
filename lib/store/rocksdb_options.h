#pragma once

#include <rocksdb/options.h>

#include <cstddef>

#include "lib/store/row_store.h"

namespace recperf::internal {

// A key is its table in 4 bytes and its id in 8, big-endian, so byte order is key order.
inline constexpr size_t kKeyBytes = 12;

struct RocksDbOptions {
  rocksdb::Options db;  // for one shard
  rocksdb::ReadOptions read;
  rocksdb::WriteOptions write;
};

// Gives `env` the threads that the options need. `file_bytes` is where our tuning cuts files.
RocksDbOptions MakeRocksDbOptions(const StoreOptions& options, int64_t file_bytes,
                                  rocksdb::Env& env);

}  // namespace recperf::internal
