// The RowStore as a log. Every write appends, an index in memory says where each row's last version
// is, and a read is one disk access. A commit is hard links to the log's closed segments.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "lib/core/interrupt.h"
#include "lib/core/nvtx.h"
#include "lib/store/back_ends.h"
#include "lib/store/batch_reader.h"
#include "lib/store/direct/block_layout.h"
#include "lib/store/direct/log_reader.h"
#include "lib/store/direct/log_writer.h"
#include "lib/store/direct/reclaimer.h"
#include "lib/store/direct/row_map.h"
#include "lib/store/store_folder.h"

namespace recperf::internal {
namespace {

// Bounds the time for which a large read holds up the writer, and a large write the reclaimer.
constexpr size_t kRowsAtOnce = 4096;

class DirectStore : public RowStore {
 public:
  DirectStore(const StoreOptions& options, RowFormat format)
      : format_(format),
        io_threads_(options.io_threads),
        folder_(options.directory, StoreKind::kDirect, format, /*shards=*/1),
        layout_(format.bytes()),
        batch_reader_(options.allow_direct_io ? DirectIoAlignment(folder_.live()) : 0,
                      options.allow_io_uring, options.io_threads),
        reader_(layout_, batch_reader_),
        writer_(folder_.live(), layout_, map_, options.write_buffer_bytes, batch_reader_.direct()),
        reclaimer_(layout_, map_, reader_, writer_) {
    reader_.Replay(folder_.live(), map_);
  }

  RowFormat format() const override { return format_; }
  bool direct_io() const override { return batch_reader_.direct(); }
  std::string metadata() const override { return folder_.metadata(); }

  StoreStats stats() const override {
    const auto file_bytes = [this](int64_t rows) {
      return rows / layout_.rows() * layout_.block_bytes() +
             rows % layout_.rows() * layout_.block_bytes() / layout_.rows();
    };
    return {.disk_bytes = folder_.DiskBytes(),
            .live_rows = map_.rows(),
            .index_bytes = map_.index_bytes(),
            .buffer_bytes = writer_.buffer_bytes(),
            .user_bytes_written = writer_.written_rows() * format_.bytes(),
            .flush_bytes_written = file_bytes(writer_.written_rows()),
            .compaction_bytes_written = file_bytes(writer_.moved_rows()),
            .compactions = reclaimer_.emptied_segments(),
            .file_reads = reads_.extents,
            .read_requests = reads_.requests,
            .bytes_read = reads_.bytes,
            .io_mode = IoMode(direct_io(), batch_reader_.uses_io_uring(), io_threads_)};
  }

  std::vector<size_t> Read(std::span<const RowKey> keys, std::span<std::byte* const> rows,
                           const Snapshot* snapshot) override {
    RECPERF_RANGE("store/read", std::ssize(keys));
    const auto* own_snapshot = static_cast<const RowMap::Snapshot*>(snapshot);
    std::vector<Location> found(keys.size());
    std::vector<size_t> absent;
    Pins pins;
    for (size_t first = 0; first < keys.size(); first += kRowsAtOnce) {
      const size_t count = std::min(kRowsAtOnce, keys.size() - first);
      const std::span<Location> piece = std::span(found).subspan(first, count);
      map_.Find(keys.subspan(first, count), own_snapshot, piece, pins);
      for (size_t i = first; i < first + count; ++i) {
        if (!found[i].exists()) absent.push_back(i);
      }
      writer_.ReadBuffered(piece, pins, rows.subspan(first, count));
    }
    reader_.ReadRows(keys, found, pins, rows, &reads_);
    return absent;
  }

  void Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows) override {
    RECPERF_RANGE("store/write", std::ssize(keys));
    map_.AddTables(keys);
    for (size_t first = 0; first < keys.size(); first += kRowsAtOnce) {
      const size_t count = std::min(kRowsAtOnce, keys.size() - first);
      writer_.Write(keys.subspan(first, count), rows.subspan(first, count));
      reclaimer_.KeepUp();
    }
  }

  std::unique_ptr<Snapshot> TakeSnapshot() override {
    return std::make_unique<RowMap::Snapshot>(map_);
  }

  void Commit(const std::string& metadata) override {
    RECPERF_RANGE("store/commit");
    // Only closed segments are reclaimed, and reclaiming opens another.
    writer_.CloseSegment();
    reclaimer_.Drain(/*wait=*/nullptr);
    const std::vector<SegmentRef> segments = writer_.CloseSegment();
    for (const SegmentRef& segment : segments) segment->in_commit = true;
    writer_.DeleteSpareFiles();
    folder_.Commit(metadata, [&](const std::filesystem::path& folder) {
      for (const SegmentRef& segment : segments) {
        LinkOrCopy(segment->file.path(), SegmentPath(folder, segment->number));
      }
    });
  }

  void Drain() override {
    RECPERF_RANGE("store/drain");
    const Interruptible wait;
    reclaimer_.Drain(&wait);
    writer_.Drain();
  }

  void Compact() override {
    RECPERF_RANGE("store/compact");
    const Interruptible wait;
    writer_.CloseSegment();
    reclaimer_.ReclaimAll(&wait);
    writer_.CloseSegment();
    writer_.DeleteSpareFiles();
    writer_.ForgetBuffered();
  }

 private:
  const RowFormat format_;
  const int64_t io_threads_;
  StoreFolder folder_;
  const BlockLayout layout_;
  RowMap map_;
  BatchReader batch_reader_;
  ReadCounts reads_;
  const LogReader reader_;
  LogWriter writer_;
  Reclaimer reclaimer_;
};

}  // namespace

std::unique_ptr<RowStore> NewDirectStore(const StoreOptions& options, RowFormat format) {
  return std::make_unique<DirectStore>(options, format);
}

}  // namespace recperf::internal
