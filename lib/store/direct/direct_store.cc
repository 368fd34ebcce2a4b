// The RowStore as a log. Every write appends, an index in memory says where each row's last version
// is, and a read is one disk access. A commit is hard links to the log's closed segments.
//
// Rows of another size than the format's have a log of their own, in the folder size-BYTES.

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/core/interrupt.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/store/back_ends.h"
#include "lib/store/batch_reader.h"
#include "lib/store/direct/log.h"
#include "lib/store/store_folder.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

// The keys of a batch that belong to one log.
struct Share {
  template <class Row>
  std::vector<Row> Of(std::span<const Row> all) const {
    std::vector<Row> own(positions.size());
    for (size_t i = 0; i < own.size(); ++i) own[i] = all[positions[i]];
    return own;
  }

  std::vector<RowKey> keys;
  std::vector<size_t> positions;  // in the batch
};

class DirectStore : public RowStore {
 public:
  DirectStore(const StoreOptions& options, RowFormat format, const RowSizes& sizes)
      : format_(format),
        io_threads_(options.io_threads),
        folder_(options, StoreKind::kDirect, format, /*shards=*/1),
        reader_(folder_.alignment(), options.allow_io_uring, options.io_threads) {
    RowMap& usual = OpenLog(format.bytes()).map();
    folder_.AddSizes(sizes, [&usual](int64_t table) {
      return usual.With([=](SegmentSet&, const RowIndex& index) { return index.HasHad(table); });
    });
    for (const auto& [table, bytes] : folder_.sizes()) OpenLog(bytes);
    if (options.read_only) return;
    for (auto& [bytes, log] : logs_)
      log.StartWriting(options.write_buffer_bytes, std::ssize(logs_));
  }

  RowFormat format() const override { return format_; }
  int64_t row_bytes(int64_t table) const override { return folder_.row_bytes(table); }
  bool direct_io() const override { return reader_.direct(); }
  std::string metadata() const override { return folder_.metadata(); }

  StoreStats stats() const override {
    StoreStats stats{.disk_bytes = folder_.DiskBytes(),
                     .file_reads = reads_.extents,
                     .read_requests = reads_.requests,
                     .bytes_read = reads_.bytes,
                     .io_mode = IoMode(reader_.direct(), reader_.uses_io_uring(), io_threads_)};
    for (const auto& [bytes, log] : logs_) log.AddTo(stats);
    return stats;
  }

  std::vector<size_t> Read(std::span<const RowKey> keys, std::span<std::byte* const> rows,
                           const Snapshot* snapshot) override {
    RECPERF_RANGE("store/read", std::ssize(keys));
    const auto* moments = static_cast<const LogSnapshots*>(snapshot);
    std::vector<size_t> absent;
    for (const auto& [bytes, share] : BySize(keys)) {
      const RowMap::Snapshot* moment = moments != nullptr ? &moments->of.at(bytes) : nullptr;
      for (const size_t i : logs_.at(bytes).Read(share.keys, share.Of(rows), moment, reads_))
        absent.push_back(share.positions[i]);
    }
    if (logs_.size() > 1) std::ranges::sort(absent);
    return absent;
  }

  void Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows) override {
    RECPERF_RANGE("store/write", std::ssize(keys));
    const std::map<int64_t, Share> shares = BySize(keys);
    for (const auto& [bytes, share] : shares) logs_.at(bytes).map().AddTables(share.keys);
    for (const auto& [bytes, share] : shares) logs_.at(bytes).Write(share.keys, share.Of(rows));
  }

  void Erase(std::span<const RowKey> keys) override {
    RECPERF_RANGE("store/erase", std::ssize(keys));
    for (const auto& [bytes, share] : BySize(keys)) logs_.at(bytes).Erase(share.keys);
  }

  void ListIds(int64_t table, const TakeIds& take) override {
    RECPERF_RANGE("store/list");
    logs_.at(row_bytes(table)).ListIds(table, take);
  }

  std::unique_ptr<Snapshot> TakeSnapshot() override {
    auto moments = std::make_unique<LogSnapshots>();
    for (auto& [bytes, log] : logs_) moments->of.try_emplace(bytes, log.map());
    return moments;
  }

  void Commit(const std::string& metadata) override {
    RECPERF_RANGE("store/commit");
    std::map<int64_t, std::vector<SegmentRef>> segments;
    for (auto& [bytes, log] : logs_) segments[bytes] = log.Settle();
    folder_.Commit(metadata, [&](const fs::path& folder) {
      for (auto& [bytes, log] : logs_) log.Save(segments[bytes], LogFolder(folder, bytes));
    });
  }

  void Drain() override {
    RECPERF_RANGE("store/drain");
    const Interruptible wait;
    for (auto& [bytes, log] : logs_) log.Drain(wait);
  }

  void Compact() override {
    RECPERF_RANGE("store/compact");
    const Interruptible wait;
    for (auto& [bytes, log] : logs_) log.Compact(wait);
  }

 private:
  struct LogSnapshots : Snapshot {
    std::map<int64_t, RowMap::Snapshot> of;
  };

  fs::path LogFolder(const fs::path& folder, int64_t bytes) const {
    return bytes == format_.bytes() ? folder : folder / StrFormat("size-{}", bytes);
  }

  Log& OpenLog(int64_t bytes) {
    return logs_.try_emplace(bytes, LogFolder(folder_.live(), bytes), bytes, reader_).first->second;
  }

  std::map<int64_t, Share> BySize(std::span<const RowKey> keys) const {
    std::map<int64_t, Share> shares;
    Share* share = nullptr;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (i == 0 || (logs_.size() > 1 && keys[i].table != keys[i - 1].table)) {
        share = &shares[folder_.row_bytes(keys[i].table)];
        share->keys.reserve(keys.size() / logs_.size());
        share->positions.reserve(keys.size() / logs_.size());
      }
      share->keys.push_back(keys[i]);
      share->positions.push_back(i);
    }
    return shares;
  }

  const RowFormat format_;
  const int64_t io_threads_;
  StoreFolder folder_;
  BatchReader reader_;
  ReadCounts reads_;
  std::map<int64_t, Log> logs_;  // by the bytes of their rows
};

}  // namespace

std::unique_ptr<RowStore> NewDirectStore(const StoreOptions& options, RowFormat format,
                                         const RowSizes& sizes) {
  return std::make_unique<DirectStore>(options, format, sizes);
}

}  // namespace recperf::internal
