#pragma once

#include <rocksdb/options.h>

#include <cstdint>

#include "lib/store/row_store.h"

namespace recperf::internal {

struct RocksDbOptions {
  rocksdb::Options db;  // for one shard
  rocksdb::ReadOptions read;
  rocksdb::WriteOptions write;
};

// Gives `env` the threads that the options need. `file_bytes` is where our tuning cuts files.
RocksDbOptions MakeRocksDbOptions(const StoreOptions& options, int64_t file_bytes,
                                  rocksdb::Env& env);

}  // namespace recperf::internal
