#include "lib/store/rocksdb_ingest.h"

#include <rocksdb/metadata.h>
#include <rocksdb/sst_file_writer.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <string>
#include <system_error>

#include "lib/core/prefetch.h"
#include "lib/store/rocksdb_keys.h"

namespace recperf::internal {
namespace {

// A file that meets no stored key goes straight to the last level, where nothing would merge it
// with its neighbours. So rows in rising order are written only once, but only up to so many files.
constexpr size_t kMostUnmergedFiles = 32;

rocksdb::ColumnFamilyMetaData FilesOf(rocksdb::DB& db) {
  rocksdb::ColumnFamilyMetaData files;
  db.GetColumnFamilyMetaData(&files);
  return files;
}

// Unlike a write, an ingestion is never held up for compaction's sake.
rocksdb::Status AwaitCompaction(rocksdb::DB& db, const rocksdb::Options& options,
                                const std::atomic<bool>& closing) {
  rocksdb::WaitForCompactOptions a_while;
  a_while.timeout = std::chrono::milliseconds(5);
  while (std::ssize(FilesOf(db).levels[0].files) >= options.level0_slowdown_writes_trigger) {
    if (closing) return rocksdb::Status::ShutdownInProgress();
    if (rocksdb::Status status = db.WaitForCompact(a_while); !status.IsTimedOut()) return status;
  }
  return {};
}

// No row has these two.
std::string BeforeAllKeys() { return {'\0'}; }
std::string AfterAllKeys() {
  std::string key(kKeyBytes, '\xFF');
  return key;
}

// With `spanning`, the file overlaps every other.
rocksdb::Status PutRows(rocksdb::SstFileWriter& file, std::span<const BufferedRow> rows,
                        bool spanning) {
  rocksdb::Status status;
  if (spanning) status = file.Delete(BeforeAllKeys());
  for (size_t i = 0; i < rows.size() && status.ok(); ++i) {
    if (i + kRowsAhead < rows.size() && !rows[i + kRowsAhead].bytes.empty())
      PrefetchRow(rows[i + kRowsAhead].bytes.data(), std::ssize(rows[i + kRowsAhead].bytes));
    const KeyBytes key(rows[i].key);
    const rocksdb::Slice row(reinterpret_cast<const char*>(rows[i].bytes.data()),
                             rows[i].bytes.size());
    status = row.empty() ? file.Delete(key.slice()) : file.Put(key.slice(), row);
  }
  if (spanning && status.ok()) status = file.Delete(AfterAllKeys());
  return status;
}

}  // namespace

rocksdb::Status Ingest(rocksdb::DB& db, const rocksdb::Options& options,
                       std::vector<BufferedRow> rows, std::atomic<int64_t>& bytes_written,
                       const std::atomic<bool>& closing) {
  SortByKey(rows);
  rocksdb::EnvOptions writing(options);
  writing.use_direct_writes = options.use_direct_io_for_flush_and_compaction;
  rocksdb::SstFileWriter file(writing, options, db.DefaultColumnFamily(),
                              /*invalidate_page_cache=*/false);
  rocksdb::ExternalSstFileInfo written;
  const std::string path = db.GetName() + "/incoming";
  // RocksDB only logs it if it cannot remove the last one, which is a link to a file in use.
  if (std::error_code error; !std::filesystem::remove(path, error) && error)
    return rocksdb::Status::IOError(path, error.message());
  rocksdb::Status status = file.Open(path);
  if (status.ok())
    status = PutRows(file, rows, FilesOf(db).levels.back().files.size() >= kMostUnmergedFiles);
  if (status.ok()) status = file.Finish(&written);
  if (status.ok()) status = AwaitCompaction(db, options, closing);
  if (!status.ok()) return status;
  bytes_written += static_cast<int64_t>(written.file_size);

  rocksdb::IngestExternalFileArg ingestion;
  ingestion.column_family = db.DefaultColumnFamily();
  ingestion.external_files = {written.file_path};
  ingestion.file_infos = {written.prepared_file_info.get()};
  ingestion.options.move_files = true;
  return db.IngestExternalFiles({ingestion});
}

rocksdb::Status PrepareSnapshot(rocksdb::DB& db, const rocksdb::WriteOptions& options) {
  return db.GetLatestSequenceNumber() > 0 ? rocksdb::Status() : db.Delete(options, BeforeAllKeys());
}

bool IsCompact(rocksdb::DB& db) {
  const rocksdb::ColumnFamilyMetaData all = FilesOf(db);
  const std::vector<rocksdb::SstFileMetaData>& last = all.levels.back().files;
  return all.file_count == last.size() && last.size() <= kMostUnmergedFiles &&
         std::ranges::all_of(last, [](const rocksdb::SstFileMetaData& file) {
           // A count of 0 entries means that RocksDB has not read the counts.
           return file.num_entries > 0 && file.num_deletions == 0 &&
                  file.smallest_seqno == file.largest_seqno;
         });
}

}  // namespace recperf::internal
