// Rows on disk, by (table, id). All rows of a table have one size. Needs no libtorch.
//
// Writes are visible to later reads at once, but last only if a Commit follows: opening a store
// discards whatever was written after its last commit. One thread at a time may write or commit;
// any number may read beside it. Failures throw IoError, and unusable settings InputError. After a
// failed Write, only snapshots can be read. In a forked child, every call throws InputError.

#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace recperf {

struct RowKey {
  int64_t table;  // 0 to 2^32 - 1
  int64_t id;     // not negative
  auto operator<=>(const RowKey&) const = default;
};

enum class StoreKind {
  kRocksDb,
  kDirect,  // a log of rows with its index in memory: faster, for up to 24 bytes of memory a row
};

enum class RocksDbTuning {
  kRecperf,
  kFbgemm,  // the options of FBGEMM's SSD-TBE, for comparison; it turns checksums off
};

struct StoreOptions {
  // A folder for this store alone. It is created if missing, and must otherwise be empty or hold a
  // store. One process at a time can have it open for writing.
  std::filesystem::path directory;
  RocksDbTuning tuning = RocksDbTuning::kRecperf;  // RocksDB only
  // RocksDB only: separate databases, written in parallel. Fixed when the store is created.
  int64_t shards = 4;
  // Threads that read where io_uring does not. This is then the queue depth that the disk sees.
  int64_t io_threads = 16;
  // Memory for the rows written last, over all shards. Reading one of them needs no disk.
  int64_t write_buffer_bytes = int64_t{256} << 20;
  StoreKind kind = StoreKind::kRocksDb;  // fixed when the store is created
  // Each is used where the system allows it, unless turned off here. StoreStats::io_mode tells.
  bool allow_direct_io = true;
  bool allow_io_uring = true;
  // Opens the last commit, and writes nothing. Any number of processes may, beside one that writes.
  bool read_only = false;
};

// A stored row is its weights, then any optimizer state. Fixed when the store is created.
struct RowFormat {
  int64_t weight_bytes;
  int64_t state_bytes;
  int64_t bytes() const { return weight_bytes + state_bytes; }
};

// By table: the bytes of its rows, where they are not those of the store's RowFormat.
using RowSizes = std::map<int64_t, int64_t>;

struct StoreStats {
  // What all the store's files take, those of the last commit included.
  int64_t disk_bytes = 0;
  // Exact for the direct store. RocksDB also counts old versions that it has not yet merged away.
  int64_t live_rows = 0;
  // Memory that grows with the number of rows: indexes and filters.
  int64_t index_bytes = 0;
  // Memory that holds the rows written last.
  int64_t buffer_bytes = 0;

  // Totals since the store was opened.
  int64_t user_bytes_written = 0;        // rows given to Write
  int64_t flush_bytes_written = 0;       // to files, the first time
  int64_t compaction_bytes_written = 0;  // to files again, to reclaim space
  int64_t compactions = 0;
  // What Read could not serve from memory. These three stay 0 with FBGEMM's tuning.
  int64_t file_reads = 0;     // rows; for RocksDB, blocks
  int64_t read_requests = 0;  // sent to the disk for them, after merging neighbours
  int64_t bytes_read = 0;

  // Such as "direct I/O, io_uring" or "NO direct I/O, page cache in use, 16 I/O threads".
  std::string io_mode;
};

class RowStore {
 public:
  // The rows as they were at one moment. REQUIRES: destroyed before its store.
  class Snapshot {
   public:
    virtual ~Snapshot() = default;
  };

  virtual ~RowStore() = default;

  virtual RowFormat format() const = 0;
  virtual int64_t row_bytes(int64_t /*table*/) const { return format().bytes(); }
  // False where the file system refuses direct I/O; reads then go through the page cache.
  virtual bool direct_io() const = 0;
  // Lists the store's folder, so keep it out of timed code. Thread-safe.
  virtual StoreStats stats() const = 0;

  // Copies the row of keys[i] to rows[i]. Returns the positions of the keys that have no row, in
  // rising order; their `rows` are left alone.
  virtual std::vector<size_t> Read(std::span<const RowKey> keys, std::span<std::byte* const> rows,
                                   const Snapshot* snapshot) = 0;
  std::vector<size_t> Read(std::span<const RowKey> keys, std::span<std::byte* const> rows) {
    return Read(keys, rows, nullptr);
  }

  // Of equal keys, the last one wins.
  virtual void Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows) = 0;

  // Counts as writing. Keys that have no row are passed over.
  virtual void Erase(std::span<const RowKey> keys);

  // Gives `take` the ids of a table's rows in rising order, some at a time. Counts as writing.
  using TakeIds = std::function<void(std::span<const int64_t>)>;
  virtual void ListIds(int64_t table, const TakeIds& take);

  // Counts as writing. The snapshot may then be read and destroyed by any thread.
  virtual std::unique_ptr<Snapshot> TakeSnapshot() = 0;

  // Makes all writes so far durable, together with `metadata`, as one atomic step.
  virtual void Commit(const std::string& metadata) = 0;
  // Of the last commit; empty if there has been none.
  virtual std::string metadata() const = 0;

  // Waits for background work that is due, such as compaction. Ctrl-C ends this and Compact with an
  // IoError, and the store stays usable.
  virtual void Drain() = 0;
  // Moves all rows from memory into files, and drops their old versions.
  virtual void Compact() = 0;
};

// Creates a store of options.kind, or opens it at its last commit. Throws InputError if it is
// already open, or was made with another kind, format or shard count.
std::unique_ptr<RowStore> OpenStore(const StoreOptions& options, RowFormat format);

// The same, with sizes for some tables. A table that the store already has keeps its size, which
// row_bytes tells.
std::unique_ptr<RowStore> OpenStore(const StoreOptions& options, RowFormat format,
                                    const RowSizes& sizes);

// What was fixed when a store was created.
struct StoreShape {
  StoreKind kind;
  RowFormat format;
  int64_t shards;
};

// Nothing if `directory` holds no store, or one without a commit.
std::optional<StoreShape> CommittedShape(const std::filesystem::path& directory);

// Leaves the folder free for any store, if the one in it is closed and has no commit.
void DiscardUncommittedStore(const std::filesystem::path& directory);

// For committing several stores as one: keep the last commit of each, commit them all, and then
// release. After a crash in between, restore them all.
//
// The last commit, or the empty state if there is none, outlives later commits until it is released
// or restored. One that was kept before is released. These two count as writing if the store is
// open, and ReleaseKeptCommit does nothing if no commit is kept.
void KeepCommit(const std::filesystem::path& directory);
void ReleaseKeptCommit(const std::filesystem::path& directory);
// Makes the kept commit the last one again, and discards the later ones. False if none is kept.
// Throws InputError if the store is open.
bool RestoreKeptCommit(const std::filesystem::path& directory);

// As OpenStore, whatever options.kind says.
std::unique_ptr<RowStore> OpenRocksDbStore(const StoreOptions& options, RowFormat format);

}  // namespace recperf
