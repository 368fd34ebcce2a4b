#include "lib/store/direct/log_writer.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSmallSegmentBlocks = 32;
constexpr size_t kMostSpareFiles = 2;

}  // namespace

LogWriter::LogWriter(fs::path folder, const BlockLayout& layout, RowMap& map, int64_t buffer_bytes,
                     bool direct)
    : folder_(std::move(folder)),
      layout_(layout),
      map_(map),
      open_flags_(O_CREAT | O_RDWR | (direct ? O_DIRECT : 0)),
      buffer_(layout.block_bytes(), buffer_bytes) {
  if (const std::vector<int64_t> numbers = SegmentNumbers(folder_); !numbers.empty()) {
    next_number_ = numbers.back() + 1;
  }
}

void LogWriter::Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows) {
  const std::scoped_lock lock(write_mutex_);
  Append(keys, rows, RowMap::Change::kNewValues);
  written_rows_ += std::ssize(keys);
}

bool LogWriter::Erase(std::span<const RowKey> keys) {
  const std::scoped_lock lock(write_mutex_);
  return failure_.Guard([&] { return map_.Erase(keys); });
}

void LogWriter::Move(std::span<const RowKey> keys, std::span<const std::byte* const> rows,
                     std::span<const Location> from) {
  std::vector<Location> now(keys.size());
  std::vector<RowKey> moving_keys;
  std::vector<const std::byte*> moving_rows;
  const std::scoped_lock lock(write_mutex_);
  Pins pins;
  map_.Find(keys, nullptr, now, pins);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (now[i] != from[i]) continue;
    moving_keys.push_back(keys[i]);
    moving_rows.push_back(rows[i]);
  }
  Append(moving_keys, moving_rows, RowMap::Change::kSameValues);
  moved_rows_ += std::ssize(moving_keys);
}

void LogWriter::Append(std::span<const RowKey> keys, std::span<const std::byte* const> rows,
                       RowMap::Change change) {
  failure_.Guard([&] {
    buffer_.Check();
    for (size_t done = 0; done < keys.size();) {
      if (segment_ && filled_ == layout_.rows()) CloseBlock(block_ + 1 == segment_blocks_);
      if (!segment_ || filled_ == layout_.rows()) OpenBlock();
      const size_t count = std::min<size_t>(keys.size() - done, layout_.rows() - filled_);
      const Location first(segment_->slot, block_, filled_);
      layout_.Put(buffer_.Block(opened_blocks_ - 1), {segment_->number, block_}, filled_,
                  keys.subspan(done, count), rows.subspan(done, count));
      filled_ += static_cast<int64_t>(count);
      map_.Publish(keys.subspan(done, count), first, change);
      done += count;
    }
  });
}

void LogWriter::OpenBlock() {
  const int64_t overwritten = opened_blocks_ - buffer_.capacity();
  buffer_.AwaitWritten(overwritten + 1);
  {
    const std::scoped_lock lock(buffered_mutex_);
    oldest_buffered_ = std::max(oldest_buffered_, overwritten + 1);
  }
  ++block_;
  if (!segment_) OpenSegment();
  filled_ = 0;
  ++opened_blocks_;
}

void LogWriter::CloseBlock(bool ends_segment) {
  const int64_t bytes =
      layout_.Close(buffer_.Block(opened_blocks_ - 1), {segment_->number, block_}, filled_);
  buffer_.Submit({segment_, block_ * layout_.block_bytes(), bytes, ends_segment});
  if (!ends_segment) return;
  map_.With([this](auto&&...) { segment_->state = Segment::State::kClosed; });
  segment_.reset();
}

void LogWriter::OpenSegment() {
  const int64_t number = next_number_++;
  if (const std::scoped_lock lock(spare_mutex_); !spare_files_.empty()) {
    WithIoErrors([&] { fs::rename(spare_files_.back(), SegmentPath(folder_, number)); });
    spare_files_.pop_back();
  }
  auto segment = std::make_shared<Segment>(folder_, number, open_flags_);
  segment->first_block = opened_blocks_;
  const int64_t rows = map_.With([&](SegmentSet& segments, const RowIndex& index) {
    segments.Add(segment);
    return index.size() / segments.SegmentsOfLiveRows();
  });
  segment_ = std::move(segment);
  segment_blocks_ =
      std::clamp(rows / layout_.rows(), std::min(buffer_.capacity(), kSmallSegmentBlocks),
                 1L << Location::kBlockBits);
  block_ = 0;
}

std::vector<SegmentRef> LogWriter::CloseSegment() {
  const std::scoped_lock lock(write_mutex_);
  failure_.Guard([this] {
    if (segment_) CloseBlock(/*ends_segment=*/true);
  });
  buffer_.AwaitAllWritten();
  return map_.With([](SegmentSet& segments, const RowIndex&) { return segments.Closed(); });
}

void LogWriter::ReadBuffered(std::span<Location> found, const Pins& pins,
                             std::span<std::byte* const> rows) {
  const std::scoped_lock lock(buffered_mutex_);
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].exists()) continue;
    const std::optional<int64_t> first = pins[found[i].slot()]->first_block;
    if (!first || *first + found[i].block() < oldest_buffered_) continue;
    std::memcpy(rows[i],
                buffer_.Block(*first + found[i].block()) + layout_.RecordOffset(found[i].row()),
                layout_.row_bytes());
    found[i] = Location();
  }
}

void LogWriter::ForgetBuffered() {
  const std::scoped_lock lock(write_mutex_, buffered_mutex_);
  buffer_.AwaitAllWritten();
  oldest_buffered_ = opened_blocks_ - (segment_ ? 1 : 0);
}

void LogWriter::Discard(SegmentRef segment) {
  const fs::path path = segment->file.path();
  const bool reusable = !segment->in_commit;
  segment.reset();
  if (const std::scoped_lock lock(spare_mutex_);
      reusable && spare_files_.size() < kMostSpareFiles) {
    return spare_files_.push_back(path);
  }
  WithIoErrors([&] { fs::remove(path); });
}

void LogWriter::DeleteSpareFiles() {
  const std::scoped_lock lock(spare_mutex_);
  for (; !spare_files_.empty(); spare_files_.pop_back()) {
    WithIoErrors([this] { fs::remove(spare_files_.back()); });
  }
}

int64_t LogWriter::buffer_bytes() const {
  return std::min<int64_t>(opened_blocks_, buffer_.capacity()) * layout_.block_bytes();
}

}  // namespace recperf::internal
