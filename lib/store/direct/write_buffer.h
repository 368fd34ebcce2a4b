// A ring of blocks in memory, and the thread that writes them to their files. Blocks are numbered
// in the order of writing. A block stays readable here until the ring comes round to it.
//
// Thread-safe. After a failed write, everything that waits or checks throws that failure.

#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <stop_token>
#include <thread>

#include "lib/core/huge_pages.h"
#include "lib/store/direct/segment.h"

namespace recperf::internal {

class WriteBuffer {
 public:
  struct Destination {
    SegmentRef segment;
    int64_t offset;
    int64_t bytes;
    bool ends_file;
  };

  // Holds about `bytes`, and at least two blocks.
  WriteBuffer(int64_t block_bytes, int64_t bytes);

  int64_t capacity() const { return capacity_; }  // in blocks
  std::byte* Block(int64_t number) const {
    return memory_.data() + number % capacity_ * block_bytes_;
  }

  // Hands over the next block.
  void Submit(Destination destination);
  // Waits until the first `count` blocks are in their files. REQUIRES: they were submitted.
  void AwaitWritten(int64_t count);
  void AwaitAllWritten();
  void Check();

 private:
  void Work(const std::stop_token& stop);
  // How many of the queued blocks follow each other both in memory and in one file.
  int64_t RunLength() const;

  const int64_t block_bytes_;
  const int64_t capacity_;
  const int64_t blocks_per_write_;
  const HugeBuffer memory_;

  std::mutex mutex_;
  std::condition_variable_any work_;
  std::condition_variable progress_;
  std::deque<Destination> queue_;  // from block number written_ on
  int64_t written_ = 0;
  int64_t awaited_ = 0;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace recperf::internal
