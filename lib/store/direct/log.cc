#include "lib/store/direct/log.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"
#include "lib/store/manifest.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

// Bounds the time for which a large read holds up the writer, and a large write the reclaimer.
constexpr size_t kRowsAtOnce = 4096;

DeadRows ReadDeadRows(const File& file) {
  std::vector<uint64_t> words(file.size() / sizeof(uint64_t));
  file.ReadExactly(std::as_writable_bytes(std::span(words)), 0);
  DeadRows dead;
  for (std::span<const uint64_t> rest = words; !rest.empty(); rest = rest.subspan(2 + rest[1])) {
    if (rest.size() < 2 || rest[1] > rest.size() - 2)
      throw IoError(StrFormat("{} is damaged: it is cut off", file.path().string()));
    const std::span<const uint64_t> bits = rest.subspan(2, rest[1]);
    dead[static_cast<int64_t>(rest[0])].assign(bits.begin(), bits.end());
  }
  return dead;
}

}  // namespace

Log::Writing::Writing(Log& log, int64_t buffer_bytes)
    : writer(log.folder_, log.layout_, log.map_, buffer_bytes, log.direct_),
      reclaimer(log.layout_, log.map_, log.reader_, writer) {}

Log::Log(fs::path folder, int64_t row_bytes, BatchReader& reader)
    : folder_(std::move(folder)),
      direct_(reader.direct()),
      layout_(row_bytes),
      map_(layout_.rows()),
      reader_(layout_, reader) {
  const std::optional<File> dead = File::OpenToRead(folder_ / kDeadRowsFile);
  has_erased_ = dead.has_value();
  reader_.Replay(folder_, dead ? ReadDeadRows(*dead) : DeadRows(), map_);
}

void Log::StartWriting(int64_t buffer_bytes, int64_t logs) {
  WithIoErrors([this] { fs::create_directory(folder_); });
  map_.With([logs](SegmentSet& segments, const RowIndex&) { segments.ShareFilesAmong(logs); });
  writing_ = std::make_unique<Writing>(*this, buffer_bytes / logs);
}

void Log::AddTo(StoreStats& stats) const {
  stats.live_rows += map_.rows();
  stats.index_bytes += map_.index_bytes();
  if (!writing_) return;
  const auto file_bytes = [this](int64_t rows) {
    return rows / layout_.rows() * layout_.block_bytes() +
           rows % layout_.rows() * layout_.block_bytes() / layout_.rows();
  };
  const LogWriter& writer = writing_->writer;
  stats.buffer_bytes += writer.buffer_bytes();
  stats.user_bytes_written += writer.written_rows() * layout_.row_bytes();
  stats.flush_bytes_written += file_bytes(writer.written_rows());
  stats.compaction_bytes_written += file_bytes(writer.moved_rows());
  stats.compactions += writing_->reclaimer.emptied_segments();
}

std::vector<size_t> Log::Read(std::span<const RowKey> keys, std::span<std::byte* const> rows,
                              const RowMap::Snapshot* snapshot, ReadCounts& counts) {
  std::vector<Location> found(keys.size());
  std::vector<size_t> absent;
  Pins pins;
  for (size_t first = 0; first < keys.size(); first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, keys.size() - first);
    const std::span<Location> piece = std::span(found).subspan(first, count);
    map_.Find(keys.subspan(first, count), snapshot, piece, pins);
    for (size_t i = first; i < first + count; ++i) {
      if (!found[i].exists()) absent.push_back(i);
    }
    if (writing_) writing_->writer.ReadBuffered(piece, pins, rows.subspan(first, count));
  }
  reader_.ReadRows(keys, found, pins, rows, &counts);
  return absent;
}

void Log::Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows) {
  for (size_t first = 0; first < keys.size(); first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, keys.size() - first);
    writing_->writer.Write(keys.subspan(first, count), rows.subspan(first, count));
    writing_->reclaimer.KeepUp();
  }
}

void Log::Erase(std::span<const RowKey> keys) {
  for (size_t first = 0; first < keys.size(); first += kRowsAtOnce) {
    has_erased_ |=
        writing_->writer.Erase(keys.subspan(first, std::min(kRowsAtOnce, keys.size() - first)));
    writing_->reclaimer.KeepUp();
  }
}

// Each piece costs a pass over the index, and twice its size in memory.
void Log::ListIds(int64_t table, const RowStore::TakeIds& take) {
  constexpr int64_t kMostPasses = 16;
  const size_t at_once = std::max<int64_t>(map_.rows() / kMostPasses, 1 << 16);
  const Interruptible wait;
  for (int64_t after = -1;;) {
    wait.Check("listing a table's ids");
    const std::vector<int64_t> ids = map_.With(
        [&](SegmentSet&, const RowIndex& index) { return index.NextIds(table, after, at_once); });
    if (!ids.empty()) take(ids);
    if (ids.size() < at_once) return;
    after = ids.back();
  }
}

std::vector<SegmentRef> Log::Settle() {
  // Only closed segments are reclaimed, and reclaiming opens another.
  writing_->writer.CloseSegment();
  writing_->reclaimer.Drain(/*wait=*/nullptr);
  std::vector<SegmentRef> segments = writing_->writer.CloseSegment();
  for (const SegmentRef& segment : segments) segment->in_commit = true;
  writing_->writer.DeleteSpareFiles();
  return segments;
}

void Log::Save(std::span<const SegmentRef> segments, const fs::path& folder) {
  if (segments.empty()) return;
  fs::create_directory(folder);
  for (const SegmentRef& segment : segments) {
    LinkOrCopy(segment->file.path(), SegmentPath(folder, segment->number));
  }
  if (!has_erased_) return;
  File file(folder / kDeadRowsFile, O_WRONLY | O_CREAT | O_EXCL);
  for (const SegmentRef& segment : segments) {
    std::vector<uint64_t> words = map_.With([&](auto&&...) { return segment->dead; });
    words.insert(words.begin(), {static_cast<uint64_t>(segment->number), words.size()});
    file.Append(std::as_bytes(std::span(words)));
  }
  file.Close();
}

void Log::Drain(const Interruptible& wait) {
  writing_->reclaimer.Drain(&wait);
  writing_->writer.Drain();
}

void Log::Compact(const Interruptible& wait) {
  LogWriter& writer = writing_->writer;
  writer.CloseSegment();
  writing_->reclaimer.ReclaimAll(&wait);
  writer.CloseSegment();
  writer.DeleteSpareFiles();
  writer.ForgetBuffered();
}

}  // namespace recperf::internal
