#include "lib/store/direct/write_buffer.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "lib/core/nvtx.h"

namespace recperf::internal {
namespace {

constexpr int64_t kBytesPerWrite = 4 << 20;

}  // namespace

WriteBuffer::WriteBuffer(int64_t block_bytes, int64_t bytes)
    : block_bytes_(block_bytes),
      capacity_(std::max<int64_t>(bytes / block_bytes, 2)),
      blocks_per_write_(std::clamp<int64_t>(kBytesPerWrite / block_bytes, 1, capacity_ / 2)),
      memory_(capacity_ * block_bytes),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

void WriteBuffer::Submit(Destination destination) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(destination));
  if (std::ssize(queue_) >= blocks_per_write_) work_.notify_one();
}

void WriteBuffer::AwaitWritten(int64_t count) {
  std::unique_lock lock(mutex_);
  assert(count <= written_ + std::ssize(queue_));
  if (count > std::max(awaited_, written_)) {
    awaited_ = count;
    work_.notify_one();
  }
  progress_.wait(lock, [&] { return written_ >= count || failure_; });
  if (failure_) std::rethrow_exception(failure_);
}

void WriteBuffer::AwaitAllWritten() {
  std::unique_lock lock(mutex_);
  const int64_t submitted = written_ + std::ssize(queue_);
  lock.unlock();
  AwaitWritten(submitted);
}

void WriteBuffer::Check() { AwaitWritten(0); }

int64_t WriteBuffer::RunLength() const {
  const int64_t most =
      std::min({std::ssize(queue_), blocks_per_write_, capacity_ - written_ % capacity_});
  int64_t count = 1;
  while (count < most && !queue_[count - 1].ends_file) ++count;
  return count;
}

void WriteBuffer::Work(const std::stop_token& stop) {
  NameThisThread("recperf-log");
  std::unique_lock lock(mutex_);
  const auto due = [this] {
    return std::ssize(queue_) >= blocks_per_write_ || awaited_ > written_;
  };
  while (work_.wait(lock, stop, due) && !stop.stop_requested()) {
    const int64_t count = RunLength();
    const File& file = queue_.front().segment->file;
    const std::byte* data = Block(written_);
    const int64_t begin = queue_.front().offset;
    const int64_t end = queue_[count - 1].offset + queue_[count - 1].bytes;
    const bool ends_file = queue_[count - 1].ends_file;
    lock.unlock();
    try {
      RECPERF_RANGE("store/flush", end - begin);
      file.WriteAt({data, static_cast<size_t>(end - begin)}, begin);
      if (ends_file && file.size() > end) file.Resize(end);  // it was a longer segment before
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
      progress_.notify_all();
      return;
    }
    lock.lock();
    queue_.erase(queue_.begin(), queue_.begin() + count);
    written_ += count;
    progress_.notify_all();
  }
}

}  // namespace recperf::internal
