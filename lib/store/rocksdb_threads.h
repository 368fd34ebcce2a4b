#pragma once

#include <rocksdb/env.h>

#include <memory>

namespace recperf::internal {

// `files`, with background threads of its own, and without RocksDB's locks, as StoreFolder has one.
// The default environment keeps both for the whole process, so a forked child would wait for
// threads that it lacks, and be refused locks that its parent once held. REQUIRES: `files` outlives
// it, and it outlives its databases.
std::unique_ptr<rocksdb::Env> WithOwnThreads(rocksdb::Env& files);

}  // namespace recperf::internal
