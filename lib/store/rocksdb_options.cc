#include "lib/store/rocksdb_options.h"

#include <rocksdb/filter_policy.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/statistics.h>
#include <rocksdb/table.h>
#include <sys/resource.h>

#include <algorithm>

#include "lib/store/rocksdb_keys.h"

namespace recperf::internal {
namespace {

// As in FBGEMM's EmbeddingRocksDB with its constructor's defaults. Its keys have 8 bytes.
void TuneAsFbgemm(const StoreOptions& store, RocksDbOptions& options,
                  rocksdb::BlockBasedTableOptions& table) {
  rocksdb::Options& db = options.db;
  const auto shards = static_cast<int>(store.shards);
  db.max_write_buffer_number = 4;
  db.write_buffer_size = store.write_buffer_bytes / store.shards / db.max_write_buffer_number;
  db.min_write_buffer_number_to_merge = 2;
  db.allow_concurrent_memtable_write = false;
  db.memtable_prefix_bloom_size_ratio = 0.05;
  db.memtable_whole_key_filtering = true;
  db.compaction_options_universal.max_size_amplification_percent = 400;
  db.prefix_extractor.reset(rocksdb::NewFixedPrefixTransform(kKeyBytes));
  db.target_file_size_base = uint64_t{2} << 30;
  db.optimize_filters_for_hits = true;
  db.statistics = rocksdb::CreateDBStatistics();
  db.max_background_jobs = shards;
  db.max_background_flushes = shards;
  db.env->IncBackgroundThreadsIfNeeded(std::max(shards, 4), rocksdb::Env::HIGH);
  db.env->IncBackgroundThreadsIfNeeded(std::max(shards / 4, 1), rocksdb::Env::LOW);

  table.index_type = rocksdb::BlockBasedTableOptions::kHashSearch;
  table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
  table.data_block_hash_table_util_ratio = 0.75;
  table.checksum = rocksdb::kNoChecksum;
  table.format_version = 5;
  table.read_amp_bytes_per_bit = 1;

  options.read.verify_checksums = false;
  options.read.async_io = true;
}

// Rows come as files (rocksdb_ingest.h), so the memtables need no tuning.
void TuneAsRecperf(const StoreOptions& store, RocksDbOptions& options,
                   rocksdb::BlockBasedTableOptions& table) {
  rocksdb::Options& db = options.db;
  db.max_background_jobs = 4;
  db.env->IncBackgroundThreadsIfNeeded(static_cast<int>(store.shards), rocksdb::Env::LOW);
  // Each file gets new buffers. Larger ones cost more in page faults and cache misses than they
  // save in waits for the disk.
  db.writable_file_max_buffer_size = 512 << 10;
  db.compaction_readahead_size = 512 << 10;
  // Compaction takes more time than the filters of a few more runs do.
  db.level0_file_num_compaction_trigger = 12;
  db.compaction_options_universal.min_merge_width = 8;
  // Each stored version of a row then costs about 3 bytes of index and filter, and compaction
  // keeps a row to about 2.5 versions.
  table.index_block_restart_interval = 16;
  db.compaction_options_universal.max_size_amplification_percent = 150;
}

// Earlier releases cut files at 64 MiB, so a store may have more than a process can open. It takes
// half of what is allowed, and closes the file that it has not read for the longest.
void LimitOpenFiles(int64_t shards, rocksdb::Options& db) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  db.max_open_files = static_cast<int>(std::min<rlim_t>(files.rlim_cur, 1 << 20) / 2 / shards);
  db.table_cache_numshardbits = 0;  // a part that fills early would close files for nothing
}

}  // namespace

RocksDbOptions MakeRocksDbOptions(const StoreOptions& store, int64_t file_bytes,
                                  rocksdb::Env& env) {
  RocksDbOptions options;
  rocksdb::Options& db = options.db;
  db.env = &env;
  db.target_file_size_base = file_bytes;
  LimitOpenFiles(store.shards, db);
  // By default, files of over 30 days are rewritten, which doubles an old store when it is opened.
  db.ttl = 0;
  db.periodic_compaction_seconds = 0;
  // Both logs grow with each flush, and a commit copies the second.
  db.max_log_file_size = 256 << 10;
  db.keep_log_file_num = 2;
  db.max_manifest_file_size = 256 << 10;
  db.compaction_style = rocksdb::kCompactionStyleUniversal;
  db.compaction_options_universal.size_ratio = 10;
  db.level0_file_num_compaction_trigger = 8;
  db.level0_slowdown_writes_trigger = 32;
  db.level0_stop_writes_trigger = 64;
  db.compression = rocksdb::kNoCompression;
  db.avoid_unnecessary_blocking_io = true;
  // Only commits last, so there is no log to write and nothing to save at close.
  options.write.disableWAL = true;
  db.avoid_flush_during_shutdown = true;
  db.db_host_id = "";  // or every file would carry the name of the machine

  rocksdb::BlockBasedTableOptions table;
  table.no_block_cache = true;  // the row cache is in front
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  const auto tune = store.tuning == RocksDbTuning::kFbgemm ? TuneAsFbgemm : TuneAsRecperf;
  tune(store, options, table);
  db.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

}  // namespace recperf::internal
