// Gives a database rows as one sorted file. That spares them the write batch and the skip list,
// each of which costs about as much as writing the file.

#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "lib/store/row_buffer.h"

namespace recperf::internal {

// Adds the file's size to `bytes_written`. While compaction is far behind it waits, unless
// `closing` is set. REQUIRES: some rows, each key once, and no other writer of `db`.
rocksdb::Status Ingest(rocksdb::DB& db, const rocksdb::Options& options,
                       std::vector<BufferedRow> rows, std::atomic<int64_t>& bytes_written,
                       const std::atomic<bool>& closing);

// Files that overlap nothing leave the sequence number at 0, and a compaction would drop the rows
// that a snapshot of that number needs. This raises it.
rocksdb::Status PrepareSnapshot(rocksdb::DB& db, const rocksdb::WriteOptions& options);

// Whether a compaction would only write the same rows again.
bool IsCompact(rocksdb::DB& db);

}  // namespace recperf::internal
