// Reads many small pieces of files at once: through io_uring, or on a pool of threads where that is
// not allowed. Pieces that lie close together are read as one. Thread-safe.

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "lib/core/file.h"
#include "lib/store/io_pool.h"

namespace recperf::internal {

struct Extent {
  const File* file;
  int64_t offset;
  int64_t bytes;
};

// Totals, as in StoreStats.
struct ReadCounts {
  std::atomic<int64_t> extents;
  std::atomic<int64_t> requests;
  std::atomic<int64_t> bytes;
};

class BatchReader {
 public:
  // Gets the bytes of extents[i], fewer only if the file ends first. May be called on several
  // threads at once, and may throw.
  using Deliver = std::function<void(size_t i, std::span<const std::byte> bytes)>;

  // `alignment` is that of direct I/O, or 0 for files that use the page cache.
  BatchReader(int64_t alignment, bool allow_io_uring, int64_t threads);
  ~BatchReader();

  // Merges best if `extents` are sorted by file and offset. `counts` may be null.
  void Read(std::span<const Extent> extents, const Deliver& deliver, ReadCounts* counts);

  bool direct() const { return alignment_ > 0; }
  bool uses_io_uring() const { return uses_io_uring_; }

 private:
  struct Request;
  struct Batch;
  class Buffer;
  class Queue;

  // Null if none is idle.
  template <class T>
  std::unique_ptr<T> Borrow(std::vector<std::unique_ptr<T>>& idle);
  Batch Plan(std::span<const Extent> extents, const Deliver& deliver) const;
  void ReadWithQueue(const Batch& batch);
  void ReadWithThreads(const Batch& batch);

  const int64_t alignment_;
  const int64_t threads_;
  bool uses_io_uring_ = false;
  std::unique_ptr<IoPool> pool_;  // null if the callers do the reading
  std::mutex mutex_;
  // One for each reader there has been at a time.
  std::vector<std::unique_ptr<Queue>> idle_queues_;
  std::vector<std::unique_ptr<Buffer>> idle_buffers_;
};

// For StoreStats::io_mode.
std::string IoMode(bool direct, bool io_uring, int64_t threads);

inline constexpr char kProbeName[] = "direct-io-probe";

// The smallest read that passes the page cache by in `folder`, or 0 if none of a page or less does.
int64_t DirectIoAlignment(const std::filesystem::path& folder);
// The same where nothing may be written, from a file that is there.
int64_t DirectReadAlignment(const std::filesystem::path& path);

}  // namespace recperf::internal
