// The RowStore on RocksDB: one database per shard, in live/shard-N. A commit is a RocksDB
// checkpoint of every shard. A value is the row's bytes. With our tuning, writes wait in a
// RowBuffer and reach the databases as files; with FBGEMM's, they go through RocksDB's memtables.

#include <rocksdb/db.h>
#include <rocksdb/listener.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <optional>
#include <queue>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/interrupt.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/store/back_ends.h"
#include "lib/store/batch_reader.h"
#include "lib/store/io_pool.h"
#include "lib/store/rocksdb_files.h"
#include "lib/store/rocksdb_ingest.h"
#include "lib/store/rocksdb_keys.h"
#include "lib/store/rocksdb_options.h"
#include "lib/store/rocksdb_threads.h"
#include "lib/store/row_buffer.h"
#include "lib/store/row_store.h"
#include "lib/store/store_folder.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

constexpr char kCompacting[] = "waiting for the store's compaction";

// Any file takes about a millisecond to make, so smaller ones would slow every write.
constexpr int64_t kLeastBufferOfShard = 512 << 10;

using Found = RowBuffer::Found;

struct Entry {
  RowKey key;
  size_t position;  // in the caller's lists
};

// A read copies and checks a whole block, but each block costs memory in the index.
void SizeBlocks(RowFormat format, const RowSizes& sizes, rocksdb::BlockBasedTableOptions& table) {
  int64_t narrowest = format.bytes();
  int64_t widest = format.bytes();
  for (const auto& [number, bytes] : sizes) {
    narrowest = std::min(narrowest, bytes);
    widest = std::max(widest, bytes);
  }
  // Where six rows fit in a page, little is lost by never letting a block straddle two.
  table.block_align = 6 * widest <= kPageBytes;
  table.block_size =
      table.block_align ? kPageBytes : std::clamp<int64_t>(4 * narrowest, kPageBytes / 2, 32 << 10);
}

std::string ShardName(size_t shard) { return StrFormat("shard-{}", shard); }

// Counts background work, and lets its first failure stand.
struct Listener : rocksdb::EventListener {
  void OnTableFileCreated(const rocksdb::TableFileCreationInfo& file) override {
    (file.reason == rocksdb::TableFileCreationReason::kCompaction ? compacted : flushed) +=
        static_cast<int64_t>(file.file_size);
  }
  void OnCompactionCompleted(rocksdb::DB* /*db*/,
                             const rocksdb::CompactionJobInfo& /*job*/) override {
    ++compactions;
  }
  // RocksDB would wait for a full disk to get room, even when it is asked to close.
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* recover) override {
    *recover = false;
  }

  std::atomic<int64_t> flushed;
  std::atomic<int64_t> compacted;
  std::atomic<int64_t> compactions;
};

class RocksDbStore : public RowStore {
 public:
  RocksDbStore(const StoreOptions& options, RowFormat format, const RowSizes& sizes,
               int64_t file_bytes)
      : store_(options),
        format_(format),
        folder_(options, StoreKind::kRocksDb, format, options.shards),
        reader_(folder_.alignment(),
                options.allow_io_uring && options.tuning == RocksDbTuning::kRecperf, /*threads=*/1),
        files_(options.tuning == RocksDbTuning::kRecperf ? NewRocksDbEnv(reader_, reads_)
                                                         : nullptr),
        env_(WithOwnThreads(files_ ? *files_ : *rocksdb::Env::Default())),
        options_(MakeRocksDbOptions(options, file_bytes, *env_)),
        shards_(options.shards),
        pool_(static_cast<int>(options.io_threads)) {
    options_.db.create_if_missing = !folder_.has_commit();
    options_.db.listeners.push_back(listener_);
    options_.db.use_direct_io_for_flush_and_compaction = reader_.direct();
    if (options.tuning == RocksDbTuning::kRecperf) {
      SizeBlocks(format, sizes,
                 *options_.db.table_factory->GetOptions<rocksdb::BlockBasedTableOptions>());
    } else {
      options_.db.use_direct_reads = reader_.direct();
    }
    pool_.Run(shards_.size(), [this](size_t shard) {
      const std::string path = folder_.live() / ShardName(shard);
      Check(store_.read_only ? rocksdb::DB::OpenForReadOnly(options_.db, path, &shards_[shard])
                             : rocksdb::DB::Open(options_.db, path, &shards_[shard]),
            "open");
    });
    folder_.AddSizes(sizes, [this](int64_t table) {
      return std::ranges::any_of(shards_, [&](const auto& db) {
        return IsIn(*FirstOf(*db, table, /*readahead_bytes=*/0), table);
      });
    });
    if (options.tuning != RocksDbTuning::kRecperf || options.read_only) return;
    has_rows_ = folder_.has_commit();
    buffer_.emplace(
        std::max(options.write_buffer_bytes, options.shards * kLeastBufferOfShard),
        [this](int64_t table) { return folder_.row_bytes(table); },
        [this](std::span<const BufferedRow> rows) { Save(rows); });
  }

  ~RocksDbStore() override { closing_ = true; }

  RowFormat format() const override { return format_; }
  int64_t row_bytes(int64_t table) const override { return folder_.row_bytes(table); }
  bool direct_io() const override { return reader_.direct(); }
  std::string metadata() const override { return folder_.metadata(); }

  StoreStats stats() const override {
    const auto total = [this](const std::string& property) {
      int64_t sum = 0;
      for (const auto& db : shards_) {
        if (uint64_t value = 0; db->GetIntProperty(property, &value))
          sum += static_cast<int64_t>(value);
      }
      return sum;
    };
    StoreStats stats{.disk_bytes = folder_.DiskBytes(),
                     .live_rows = total(rocksdb::DB::Properties::kEstimateNumKeys),
                     .index_bytes = total(rocksdb::DB::Properties::kEstimateTableReadersMem),
                     .buffer_bytes = total(rocksdb::DB::Properties::kSizeAllMemTables),
                     .user_bytes_written = user_bytes_,
                     .flush_bytes_written = listener_->flushed,
                     .compaction_bytes_written = listener_->compacted,
                     .compactions = listener_->compactions,
                     .file_reads = reads_.extents,
                     .read_requests = reads_.requests,
                     .bytes_read = reads_.bytes,
                     .io_mode = IoMode(direct_io(), reader_.uses_io_uring(), store_.io_threads)};
    if (buffer_) buffer_->AddTo(stats);
    return stats;
  }

  std::vector<size_t> Read(std::span<const RowKey> keys, std::span<std::byte* const> rows,
                           const Snapshot* snapshot) override {
    RECPERF_RANGE("store/read", std::ssize(keys));
    std::vector<Found> found = buffer_ && snapshot == nullptr ? buffer_->Read(keys, rows)
                                                              : std::vector<Found>(keys.size());
    if (has_rows_) ReadShards(keys, static_cast<const ShardSnapshots*>(snapshot), rows, found);
    std::vector<size_t> absent;
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i] != Found::kRow) absent.push_back(i);
    }
    return absent;
  }

  void Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows) override {
    RECPERF_RANGE("store/write", std::ssize(keys));
    int64_t bytes = 0;
    for (const RowKey key : keys) bytes += row_bytes(key.table);
    buffer_ ? buffer_->Write(keys, rows) : WriteToMemtables(keys, rows, bytes);
    user_bytes_ += bytes;
  }

  void Erase(std::span<const RowKey> keys) override {
    RECPERF_RANGE("store/erase", std::ssize(keys));
    buffer_ ? buffer_->Write(keys, {}) : WriteToMemtables(keys, {}, 0);
  }

  void ListIds(int64_t table, const TakeIds& take) override {
    RECPERF_RANGE("store/list");
    constexpr size_t kIdsAtOnce = 1 << 16;
    constexpr size_t kReadaheadBytes = 8 << 20;
    const Interruptible wait;
    if (buffer_) buffer_->Flush(&wait);
    std::vector<std::unique_ptr<rocksdb::Iterator>> cursors;
    using Head = std::pair<int64_t, rocksdb::Iterator*>;
    std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
    const auto offer = [&](rocksdb::Iterator& cursor) {
      if (IsIn(cursor, table)) heads.emplace(Decode(cursor.key()).id, &cursor);
    };
    for (const auto& db : shards_)
      offer(*cursors.emplace_back(FirstOf(*db, table, kReadaheadBytes / shards_.size())));
    for (std::vector<int64_t> ids; !heads.empty(); ids.clear()) {
      wait.Check("listing a table's ids");
      while (!heads.empty() && ids.size() < kIdsAtOnce) {
        const auto [id, cursor] = heads.top();
        heads.pop();
        ids.push_back(id);
        cursor->Next();
        offer(*cursor);
      }
      take(ids);
    }
  }

  std::unique_ptr<Snapshot> TakeSnapshot() override {
    if (buffer_) buffer_->Flush(/*wait=*/nullptr);
    auto snapshot = std::make_unique<ShardSnapshots>();
    for (const auto& db : shards_) {
      if (buffer_) Check(PrepareSnapshot(*db, options_.write), "take a snapshot of");
      snapshot->shards.push_back(std::make_unique<rocksdb::ManagedSnapshot>(db.get()));
    }
    return snapshot;
  }

  void Commit(const std::string& metadata) override {
    RECPERF_RANGE("store/commit");
    if (buffer_) buffer_->Flush(/*wait=*/nullptr);
    folder_.Commit(metadata, [this](const fs::path& folder) {
      pool_.Run(shards_.size(), [&](size_t shard) {
        Check(shards_[shard]->Flush({}), "flush");
        rocksdb::Checkpoint* created = nullptr;
        Check(rocksdb::Checkpoint::Create(shards_[shard].get(), &created), "commit");
        const std::unique_ptr<rocksdb::Checkpoint> checkpoint(created);
        Check(checkpoint->CreateCheckpoint(folder / ShardName(shard)), "commit");
      });
    });
  }

  void Drain() override {
    RECPERF_RANGE("store/drain");
    const Interruptible wait;
    if (buffer_) buffer_->AwaitSave(&wait);
    rocksdb::WaitForCompactOptions a_while;
    a_while.timeout = Interruptible::kPatience;
    for (const auto& db : shards_) {
      rocksdb::Status status;
      while ((status = db->WaitForCompact(a_while)).IsTimedOut()) wait.Check(kCompacting);
      Check(status, "compact");
    }
  }

  void Compact() override {
    RECPERF_RANGE("store/compact");
    const Interruptible wait;
    if (buffer_) {
      buffer_->Flush(&wait);
      buffer_->Forget();
    }
    std::atomic<bool> canceled = false;
    rocksdb::CompactRangeOptions whole;
    whole.canceled = &canceled;
    std::future<void> compacting = std::async(std::launch::async, [&] {
      pool_.Run(shards_.size(), [&](size_t shard) {
        if (buffer_ && IsCompact(*shards_[shard])) return;
        Check(shards_[shard]->CompactRange(whole, nullptr, nullptr), "compact");
      });
    });
    while (compacting.wait_for(Interruptible::kPatience) != std::future_status::ready) {
      if (wait.interrupted()) canceled = true;
    }
    wait.Check(kCompacting);
    compacting.get();
    Drain();
  }

 private:
  struct ShardSnapshots : Snapshot {
    std::vector<std::unique_ptr<rocksdb::ManagedSnapshot>> shards;
  };

  void Check(const rocksdb::Status& status, const char* action) const {
    if (status.ok()) return;
    throw IoError(StrFormat("cannot {} the store in {}: {}", action, store_.directory.string(),
                            status.ToString()));
  }

  void Save(std::span<const BufferedRow> rows) {
    std::vector<std::vector<BufferedRow>> by_shard(shards_.size());
    for (auto& own : by_shard) own.reserve(rows.size() / shards_.size() * 9 / 8);
    for (const BufferedRow& row : rows) by_shard[ShardOf(row.key, shards_.size())].push_back(row);
    has_rows_ = true;
    pool_.Run(shards_.size(), [&](size_t shard) {
      if (by_shard[shard].empty()) return;
      Check(Ingest(*shards_[shard], options_.db, std::move(by_shard[shard]), listener_->flushed,
                   closing_),
            "write to");
    });
  }

  // Without `rows` it erases the keys.
  void WriteToMemtables(std::span<const RowKey> keys, std::span<const std::byte* const> rows,
                        int64_t bytes) {
    if (keys.empty()) return;
    const std::vector<std::vector<Entry>> by_shard =
        Partition(keys, std::vector<Found>(keys.size()));
    pool_.Run(shards_.size(), [&](size_t shard) {
      constexpr size_t kOverheadPerRow = 32;
      const std::vector<Entry>& entries = by_shard[shard];
      rocksdb::WriteBatch batch(entries.size() * (bytes / keys.size() + kOverheadPerRow));
      for (size_t i = 0; i < entries.size(); ++i) {
        // Of equal keys, the last one wins.
        size_t position = entries[i].position;
        while (i + 1 < entries.size() && entries[i + 1].key == entries[i].key)
          position = std::max(position, entries[++i].position);
        const KeyBytes key(entries[i].key);
        Check(rows.empty()
                  ? batch.Delete(key.slice())
                  : batch.Put(key.slice(), {reinterpret_cast<const char*>(rows[position]),
                                            static_cast<size_t>(row_bytes(entries[i].key.table))}),
              "write to");
      }
      Check(shards_[shard]->Write(options_.write, &batch), "write to");
    });
  }

  std::unique_ptr<rocksdb::Iterator> FirstOf(rocksdb::DB& db, int64_t table,
                                             size_t readahead_bytes) const {
    rocksdb::ReadOptions options;
    options.verify_checksums = options_.read.verify_checksums;
    options.total_order_seek = true;
    options.readahead_size = readahead_bytes;
    std::unique_ptr<rocksdb::Iterator> cursor(db.NewIterator(options));
    cursor->Seek(KeyBytes({table, 0}).slice());
    return cursor;
  }

  bool IsIn(const rocksdb::Iterator& cursor, int64_t table) const {
    Check(cursor.status(), "read from");
    return cursor.Valid() && cursor.key().size() == kKeyBytes &&
           Decode(cursor.key()).table == table;
  }

  // The keys that are still unknown. Sorted, they read neighbouring blocks together, and go into a
  // skip list faster.
  std::vector<std::vector<Entry>> Partition(std::span<const RowKey> keys,
                                            std::span<const Found> found) const {
    std::vector<std::vector<Entry>> by_shard(shards_.size());
    for (auto& own : by_shard) own.reserve(keys.size() / shards_.size() * 9 / 8);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (found[i] == Found::kUnknown)
        by_shard[ShardOf(keys[i], shards_.size())].push_back({keys[i], i});
    }
    for (auto& own : by_shard) SortByKey(own);
    return by_shard;
  }

  void ReadShards(std::span<const RowKey> keys, const ShardSnapshots* snapshot,
                  std::span<std::byte* const> rows, std::span<Found> found) {
    const std::vector<std::vector<Entry>> by_shard = Partition(keys, found);
    // FBGEMM reads each shard in one call. Smaller pieces keep all I/O threads busy to the end.
    const size_t piece_size = store_.tuning == RocksDbTuning::kFbgemm
                                  ? keys.size()
                                  : std::clamp<size_t>(keys.size() / store_.io_threads / 4, 8, 256);
    std::vector<std::pair<size_t, std::span<const Entry>>> pieces;
    for (size_t shard = 0; shard < by_shard.size(); ++shard) {
      const std::span<const Entry> entries = by_shard[shard];
      for (size_t i = 0; i < entries.size(); i += piece_size) {
        pieces.emplace_back(shard, entries.subspan(i, std::min(piece_size, entries.size() - i)));
      }
    }
    pool_.Run(pieces.size(), [&](size_t i) {
      ReadPiece(pieces[i].first, pieces[i].second, snapshot, rows, found);
    });
  }

  void ReadPiece(size_t shard, std::span<const Entry> entries, const ShardSnapshots* snapshot,
                 std::span<std::byte* const> rows, std::span<Found> found) const {
    rocksdb::DB& db = *shards_[shard];
    rocksdb::ReadOptions options = options_.read;
    if (snapshot != nullptr) options.snapshot = snapshot->shards[shard]->snapshot();
    std::vector<KeyBytes> encoded;
    std::vector<rocksdb::Slice> keys;
    encoded.reserve(entries.size());
    keys.reserve(entries.size());
    for (const Entry& entry : entries) keys.push_back(encoded.emplace_back(entry.key).slice());
    std::vector<rocksdb::PinnableSlice> values(keys.size());
    std::vector<rocksdb::Status> statuses(keys.size());
    db.MultiGet(options, db.DefaultColumnFamily(), keys.size(), keys.data(), values.data(),
                statuses.data(), /*sorted_input=*/true);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (statuses[i].IsNotFound()) continue;
      Check(statuses[i], "read from");
      if (std::cmp_not_equal(values[i].size(), row_bytes(entries[i].key.table))) {
        Check(rocksdb::Status::Corruption("a row has the wrong size"), "read from");
      }
      std::memcpy(rows[entries[i].position], values[i].data(), values[i].size());
      found[entries[i].position] = Found::kRow;
    }
  }

  const StoreOptions store_;
  const RowFormat format_;
  StoreFolder folder_;
  BatchReader reader_;
  ReadCounts reads_;
  const std::unique_ptr<rocksdb::Env> files_;  // null for RocksDB's own
  const std::unique_ptr<rocksdb::Env> env_;
  RocksDbOptions options_;
  const std::shared_ptr<Listener> listener_ = std::make_shared<Listener>();
  std::atomic<int64_t> user_bytes_;
  std::vector<std::unique_ptr<rocksdb::DB>> shards_;
  IoPool pool_;
  std::atomic<bool> has_rows_ = true;  // false while the databases are known to be empty
  std::atomic<bool> closing_ = false;
  std::optional<RowBuffer> buffer_;  // last, because its thread uses the rest
};

}  // namespace

std::unique_ptr<RowStore> NewRocksDbStore(const StoreOptions& options, RowFormat format,
                                          const RowSizes& sizes, int64_t file_bytes) {
  return std::make_unique<RocksDbStore>(options, format, sizes, file_bytes);
}

}  // namespace recperf::internal
