// The end of the direct store's log: puts rows into blocks, and blocks into segments. Thread-safe.
// After a failure, every call that writes throws it again.

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <vector>

#include "lib/core/first_failure.h"
#include "lib/store/direct/block_layout.h"
#include "lib/store/direct/row_map.h"
#include "lib/store/direct/write_buffer.h"

namespace recperf::internal {

class LogWriter {
 public:
  // Makes segments in `folder`, numbered after those that it holds.
  LogWriter(std::filesystem::path folder, const BlockLayout& layout, RowMap& map,
            int64_t buffer_bytes, bool direct);

  // REQUIRES: the map has their tables.
  void Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows);
  // As RowMap::Erase. It writes nothing, but must not come between the two halves of a Move.
  bool Erase(std::span<const RowKey> keys);
  // Writes those of the rows that are still at `from`.
  void Move(std::span<const RowKey> keys, std::span<const std::byte* const> rows,
            std::span<const Location> from);

  // Closes the open segment and waits until it is written. Returns segments that hold every row.
  std::vector<SegmentRef> CloseSegment();
  // Waits until all full blocks are in their files.
  void Drain() { buffer_.AwaitAllWritten(); }
  // Only for its blocks. REQUIRES: it is closed.
  void Drain(const Segment& segment) {
    if (segment.first_block) buffer_.AwaitWritten(*segment.first_block + segment.blocks);
  }

  // Copies each row that the write buffer still has to rows[i], and clears its found[i].
  void ReadBuffered(std::span<Location> found, const Pins& pins, std::span<std::byte* const> rows);
  // Makes later reads go to the files, for all rows but those of an open block.
  void ForgetBuffered();

  // Deletes an unused segment's file, or keeps it to be written over, which costs a disk less.
  void Discard(SegmentRef segment);
  void DeleteSpareFiles();

  int64_t buffer_bytes() const;
  int64_t written_rows() const { return written_rows_; }
  int64_t moved_rows() const { return moved_rows_; }

 private:
  // These four need write_mutex_.
  void Append(std::span<const RowKey> keys, std::span<const std::byte* const> rows,
              RowMap::Change change);
  void OpenBlock();
  void CloseBlock(bool ends_segment);
  void OpenSegment();

  const std::filesystem::path folder_;
  const BlockLayout& layout_;
  RowMap& map_;
  const int open_flags_;
  WriteBuffer buffer_;

  std::mutex write_mutex_;
  SegmentRef segment_;  // null, or the open one, which then has an open block
  int64_t next_number_ = 1;
  int64_t segment_blocks_ = 0;  // at which it is full
  int64_t block_ = 0;           // the open one, in the segment
  int64_t filled_ = 0;          // rows in it
  FirstFailure failure_{"the store"};

  std::mutex buffered_mutex_;  // held while rows are copied out of the buffer
  int64_t oldest_buffered_ = 0;

  std::mutex spare_mutex_;
  std::vector<std::filesystem::path> spare_files_;

  std::atomic<int64_t> opened_blocks_;
  std::atomic<int64_t> written_rows_;
  std::atomic<int64_t> moved_rows_;
};

}  // namespace recperf::internal
