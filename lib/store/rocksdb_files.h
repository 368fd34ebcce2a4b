#pragma once

#include <rocksdb/env.h>

#include <memory>

#include "lib/store/batch_reader.h"

namespace recperf::internal {

// RocksDB's usual environment, with two changes. The blocks of a MultiGet are read together, by
// `reader`, whether or not RocksDB was built with io_uring. And nothing is synced, because the
// working copy does not outlive a crash; StoreFolder syncs each commit.
// REQUIRES: the arguments outlive it.
std::unique_ptr<rocksdb::Env> NewRocksDbEnv(BatchReader& reader, ReadCounts& counts);

}  // namespace recperf::internal
