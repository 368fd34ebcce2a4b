#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <utility>

#include "bench/harness/raw_disk.h"
#include "bench/tbe_rows/fbgemm_shards.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/ssd_plan.h"
#include "bench/tbe_rows/trainer.h"
#include "lib/core/text.h"
#include "lib/support/scratch_folder.h"

namespace recperf::bench {
namespace {

constexpr int64_t kRowBytes = 512;
constexpr int64_t kBatchRows = 4096;

// An iteration reads or writes kBatchRows distinct rows. A row starts with its id and the number of
// its last write, which is what Check looks at.
class StoreSides : public Row {
 public:
  StoreSides(int64_t rows, StoreJob job, StoreKind kind, const std::filesystem::path& ssd_dir,
             const Options& options)
      : reads_(job == StoreJob::kReadCold),
        scratch_(ssd_dir),
        random_(options.seed),
        ids_(rows),
        buffer_(kBatchRows * kRowBytes) {
    std::ranges::generate(buffer_, [this] { return static_cast<std::byte>(random_()); });
    for (int64_t i = 0; i < kBatchRows; ++i) rows_.push_back(&buffer_[i * kRowBytes]);
    std::iota(ids_.begin(), ids_.end(), 0);

    const int64_t bytes = rows * kRowBytes;
    ours_ = Filled(OurStore(scratch_.path(), bytes, kind));
    if (!reads_ && kind == StoreKind::kDirect) Age(*ours_);
    reported_ = ours_->stats();
    if (!options.baselines) return;
    shards_ =
        BestFbgemmShards(ssd_dir, rows, kRowBytes, reads_ ? StoreUse::kReads : StoreUse::kWrites);
    baseline_ = Filled(FbgemmStore(scratch_.path(), bytes, shards_));
    if (shards_ != kFbgemmShards)
      defaults_ = Filled(FbgemmStore(scratch_.path(), bytes, kFbgemmShards));
    disk_.emplace(scratch_.path(), bytes, kRowBytes);
    reads_ ? disk_->ChooseGap(kBatchRows) : disk_->ChooseWriters(bytes / 2);
  }

  RowInfo Info() const override {
    const std::string method = !disk_ ? "" : reads_ ? disk_->ReadMethod() : disk_->WriteMethod();
    return {
        .ours = StrFormat("{} rows{}, {}", ids_.size(),
                          aged_file_bytes_ ? ", each overwritten five times before" : "",
                          reported_.io_mode),
        .baseline =
            StrFormat("RocksDB with FBGEMM's options (our rebuild, {} shards by trial)", shards_),
        .ceiling = StrFormat("raw {} ({})", reads_ ? "random reads" : "sequential writes", method),
        .bytes = kBatchRows * kRowBytes,
        .items = kBatchRows,
        // A block of writes is half the store, so that flushes and compaction are part of it.
        .block = reads_ ? 0 : std::max<int64_t>(std::ssize(ids_) / 2 / kBatchRows, 1),
        .defaults = StrFormat("{} shards", kFbgemmShards)};
  }

  void Check() override {
    const std::vector<RowKey> keys = DrawKeys();
    const int64_t version = reads_ ? 0 : 1;
    if (!reads_) Write(*ours_, keys, version);
    for (std::byte* row : rows_) std::memset(row, 0xFF, sizeof(Header));
    Require(ours_->Read(keys, rows_).empty(), "the store has lost rows");
    for (size_t i = 0; i < keys.size(); ++i) {
      const Header expected{keys[i].id, version};
      Require(std::memcmp(rows_[i], &expected, sizeof expected) == 0,
              "a row is not what was written");
    }
    Require(aged_file_bytes_.value_or(0) <= 2 * LiveBytes(),
            "the files take more than twice the live bytes");
  }

  void Prepare(Side /*side*/, int64_t iterations) override {
    batches_.resize(iterations);
    for (std::vector<RowKey>& keys : batches_) keys = DrawKeys();
  }

  void Run(Side side, int64_t iterations) override {
    if (side == Side::kCeiling) {
      if (!reads_) return disk_->WriteSequential(iterations * kBatchRows * kRowBytes);
      for (int64_t i = 0; i < iterations; ++i) disk_->ReadBatch(kBatchRows);
      return;
    }
    RunBatches(side == Side::kOurs ? *ours_ : *baseline_);
  }

  std::optional<double> TimeDefaults(int64_t iterations) override {
    if (defaults_ == nullptr) return std::nullopt;
    Prepare(Side::kBaseline, iterations);
    return SecondsOf([this] { RunBatches(*defaults_); });
  }

  // What an iteration asks of the store is this benchmark's definition, not a result.
  Counters Count() override { return {}; }

  Counters Report() override {
    const StoreStats before = std::exchange(reported_, ours_->stats());
    const auto added = [&](int64_t StoreStats::* total) {
      return reported_.*total - before.*total;
    };
    Counters counters;
    const auto ratio = [&](const char* name, int64_t part, int64_t whole) {
      if (whole > 0) counters[name] = static_cast<double>(part) / static_cast<double>(whole);
    };
    ratio("index_bytes_per_row", reported_.index_bytes, std::ssize(ids_));
    ratio("requests_per_read", added(&StoreStats::read_requests), added(&StoreStats::file_reads));
    ratio("write_amplification",
          added(&StoreStats::flush_bytes_written) + added(&StoreStats::compaction_bytes_written),
          added(&StoreStats::user_bytes_written));
    if (aged_file_bytes_) ratio("file_bytes_per_live_byte", *aged_file_bytes_, LiveBytes());
    return counters;
  }

 private:
  struct Header {
    int64_t id;
    int64_t version;
  };

  int64_t LiveBytes() const { return std::ssize(ids_) * kRowBytes; }

  void RunBatches(RowStore& store) {
    for (const std::vector<RowKey>& keys : batches_) {
      reads_ ? Require(store.Read(keys, rows_).empty(), "the store has lost rows")
             : Write(store, keys, 2);
    }
    if (!reads_) store.Drain();
  }

  std::vector<RowKey> DrawKeys() {
    std::vector<RowKey> keys(kBatchRows);
    for (size_t i = 0; i < keys.size(); ++i) {
      std::swap(ids_[i], ids_[i + random_() % (ids_.size() - i)]);
      keys[i] = {0, ids_[i]};
    }
    return keys;
  }

  void Write(RowStore& store, std::span<const RowKey> keys, int64_t version) {
    for (size_t i = 0; i < keys.size(); ++i) {
      const Header header{keys[i].id, version};
      std::memcpy(rows_[i], &header, sizeof header);
    }
    store.Write(keys,
                std::vector<const std::byte*>(rows_.begin(), rows_.begin() + std::ssize(keys)));
  }

  // In the order of ids_.
  void WriteAll(RowStore& store) {
    for (int64_t first = 0; first < std::ssize(ids_); first += kBatchRows) {
      std::vector<RowKey> keys;
      for (int64_t i = first; i < std::min(first + kBatchRows, std::ssize(ids_)); ++i)
        keys.push_back({0, ids_[i]});
      Write(store, keys, 0);
    }
  }

  std::unique_ptr<RowStore> Filled(const StoreOptions& options) {
    std::ranges::sort(ids_);
    std::unique_ptr<RowStore> store = OpenStore(options, {kRowBytes, 0});
    WriteAll(*store);
    store->Compact();
    return store;
  }

  // A new log has nothing to reclaim, and would look faster than it stays. The baseline is spared
  // this, which can only help it.
  void Age(RowStore& store) {
    for (int pass = 0; pass < 5; ++pass) {
      std::ranges::shuffle(ids_, random_);
      WriteAll(store);
    }
    // Whole passes leave old files all dead. Random rows, as they are timed, do not.
    for (size_t written = 0; written < 2 * ids_.size(); written += kBatchRows)
      Write(store, DrawKeys(), 0);
    store.Commit("");
    aged_file_bytes_ = store.stats().disk_bytes;
  }

  const bool reads_;
  const ScratchFolder scratch_;
  std::mt19937_64 random_;
  std::vector<int64_t> ids_;
  std::vector<std::byte> buffer_;
  std::vector<std::byte*> rows_;
  std::unique_ptr<RowStore> ours_;
  int64_t shards_ = kFbgemmShards;
  std::unique_ptr<RowStore> baseline_;
  std::unique_ptr<RowStore> defaults_;  // null if the baseline has them
  std::optional<RawDisk> disk_;
  std::optional<int64_t> aged_file_bytes_;
  StoreStats reported_;  // ours, at the last Report
  std::vector<std::vector<RowKey>> batches_;
};

}  // namespace

std::unique_ptr<Row> StoreRow(int64_t rows, StoreJob job, const std::filesystem::path& ssd_dir,
                              const Options& options, StoreKind kind) {
  RequireDisk(ssd_dir,
              StoreRowDisk(rows * kRowBytes, job == StoreJob::kWriteRandom, options.baselines));
  return std::make_unique<StoreSides>(rows, job, kind, ssd_dir, options);
}

}  // namespace recperf::bench
