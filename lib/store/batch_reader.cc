#include "lib/store/batch_reader.h"

#include <fcntl.h>
#include <liburing.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <exception>
#include <numeric>
#include <system_error>
#include <utility>

#include "lib/core/arithmetic.h"
#include "lib/core/error.h"
#include "lib/core/huge_pages.h"
#include "lib/core/text.h"

namespace recperf::internal {
namespace {

constexpr int64_t kQueueDepth = 128;
// Reading this much for nothing takes a disk about as long as another request.
constexpr int64_t kLargestGap = 16 << 10;
constexpr int64_t kLargestMerge = 64 << 10;
constexpr int64_t kQueueBytes = 8 << 20;

// Linux 5.1 to 5.5 have rings, but no IORING_OP_READ, and a sandbox may allow only some operations.
bool RingsCanRead() {
  const std::unique_ptr<io_uring_probe, decltype(&io_uring_free_probe)> probe(io_uring_get_probe(),
                                                                              &io_uring_free_probe);
  return probe && io_uring_opcode_supported(probe.get(), IORING_OP_READ) != 0;
}

// What the file system itself says: the least direct read that reaches the disk, or 0 if none does.
// A read that works proves nothing, because btrfs and ext4 may serve it from the page cache.
int64_t StatedAlignment(int file) {
  struct statx status{};
  if (statx(file, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
      (status.stx_mask & STATX_DIOALIGN) != 0) {
    return status.stx_dio_offset_align;
  }
  struct statfs system{};
  const bool btrfs =
      fstatfs(file, &system) == 0 && std::cmp_equal(system.f_type, BTRFS_SUPER_MAGIC);
  return btrfs ? system.f_bsize : kSectorBytes;
}

// Our buffers and blocks are laid out for pages.
int64_t UsableAlignment(int64_t stated, bool reads_by_sector) {
  if (stated == 0 || stated > kPageBytes) return 0;
  return reads_by_sector && stated <= kSectorBytes ? kSectorBytes : kPageBytes;
}

}  // namespace

// One read, which covers extents [first, end).
struct BatchReader::Request {
  const File* file;
  int64_t offset;
  int64_t bytes;
  size_t first;
  size_t end;
};

struct BatchReader::Batch {
  // `read` is what io_uring made of the request. Anything but its size has it read again here,
  // which tells an interruption from a failure and from the end of the file.
  void Finish(const Request& request, std::byte* buffer, int64_t read) const {
    if (read != request.bytes) {
      read = request.file->ReadAt({buffer, static_cast<size_t>(request.bytes)}, request.offset);
    }
    for (size_t i = request.first; i < request.end; ++i) {
      const int64_t start = extents[i].offset - request.offset;
      const int64_t bytes = std::clamp<int64_t>(read - start, 0, extents[i].bytes);
      deliver(i, {buffer + start, static_cast<size_t>(bytes)});
    }
  }

  std::span<const Extent> extents;
  const Deliver& deliver;
  std::vector<Request> requests;
  int64_t buffer_bytes = kPageBytes;  // enough for any of them, in whole pages
};

// Memory for the disk to read into.
class BatchReader::Buffer {
 public:
  std::byte* Reserve(int64_t bytes) {
    if (bytes > bytes_) {
      memory_ = std::make_unique<HugeBuffer>(bytes);
      memory_->KeepFromChildren();
      bytes_ = bytes;
    }
    return memory_->data();
  }

 private:
  std::unique_ptr<HugeBuffer> memory_;
  int64_t bytes_ = 0;
};

// An io_uring with its buffers, for one thread at a time.
class BatchReader::Queue {
 public:
  // Null if the system refuses.
  static std::unique_ptr<Queue> Create() {
    auto queue = std::make_unique<Queue>();
    // The first spares the caller an interrupt for each completion, but needs Linux 5.19.
    for (const unsigned flags : {IORING_SETUP_COOP_TASKRUN, 0U}) {
      queue->open_ = io_uring_queue_init(kQueueDepth, &queue->ring_, flags) == 0;
      if (queue->open_) return queue;
    }
    return nullptr;
  }

  Queue() = default;
  ~Queue() {
    if (open_) io_uring_queue_exit(&ring_);
  }

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  // Returns the first failure of a request, once none is in flight. Throws if the ring fails.
  std::exception_ptr Read(const Batch& batch) {
    const int64_t depth = std::clamp<int64_t>(kQueueBytes / batch.buffer_bytes, 4, kQueueDepth);
    std::byte* memory = buffer_.Reserve(std::max(depth * batch.buffer_bytes, kQueueBytes));
    const auto buffer = [&](uint64_t slot) { return memory + slot * batch.buffer_bytes; };
    std::vector<uint64_t> free(depth);
    std::iota(free.rbegin(), free.rend(), 0);

    std::exception_ptr failure;
    for (size_t next = 0;;) {
      for (; next < batch.requests.size() && !free.empty() && !failure; ++next) {
        const Request& request = batch.requests[next];
        io_uring_sqe* entry = io_uring_get_sqe(&ring_);
        io_uring_prep_read(entry, request.file->descriptor(), buffer(free.back()), request.bytes,
                           request.offset);
        io_uring_sqe_set_data64(entry, next * kQueueDepth + free.back());
        free.pop_back();
      }
      const int64_t in_flight = depth - std::ssize(free);
      if (in_flight == 0) return failure;
      // Reaping a part of the queue at once saves system calls and leaves the disk busy.
      SubmitAndWait(std::min(in_flight, (depth + 7) / 8));
      for (io_uring_cqe* event = nullptr; io_uring_peek_cqe(&ring_, &event) == 0;) {
        const uint64_t tag = io_uring_cqe_get_data64(event);
        const int64_t read = event->res;
        io_uring_cqe_seen(&ring_, event);
        free.push_back(tag % kQueueDepth);
        try {
          if (!failure) batch.Finish(batch.requests[tag / kQueueDepth], buffer(free.back()), read);
        } catch (...) {
          failure = std::current_exception();
        }
      }
    }
  }

 private:
  void SubmitAndWait(int64_t count) {
    const int error = -io_uring_submit_and_wait(&ring_, count);
    if (error <= 0 || error == EINTR || error == EAGAIN || error == EBUSY) return;
    throw IoError("io_uring failed: " + std::generic_category().message(error));
  }

  io_uring ring_{};
  bool open_ = false;
  Buffer buffer_;
};

BatchReader::BatchReader(int64_t alignment, bool allow_io_uring, int64_t threads)
    : alignment_(alignment), threads_(threads) {
  if (std::unique_ptr<Queue> queue = allow_io_uring && RingsCanRead() ? Queue::Create() : nullptr) {
    idle_queues_.push_back(std::move(queue));
    uses_io_uring_ = true;
  } else if (threads > 1) {
    pool_ = std::make_unique<IoPool>(static_cast<int>(threads));
  }
}

BatchReader::~BatchReader() = default;

BatchReader::Batch BatchReader::Plan(std::span<const Extent> extents,
                                     const Deliver& deliver) const {
  Batch batch{extents, deliver};
  batch.requests.reserve(extents.size());
  const int64_t mask = std::max<int64_t>(alignment_, 1) - 1;
  for (size_t i = 0; i < extents.size(); ++i) {
    const int64_t begin = extents[i].offset & ~mask;
    const int64_t end = (extents[i].offset + extents[i].bytes + mask) & ~mask;
    Request* last = batch.requests.empty() ? nullptr : &batch.requests.back();
    if (last != nullptr && last->file == extents[i].file && begin >= last->offset &&
        begin <= last->offset + last->bytes + kLargestGap && end - last->offset <= kLargestMerge) {
      last->bytes = std::max(last->bytes, end - last->offset);
      last->end = i + 1;
    } else {
      last = &batch.requests.emplace_back(extents[i].file, begin, end - begin, i, i + 1);
    }
    batch.buffer_bytes = std::max(batch.buffer_bytes, RoundUp(last->bytes, kPageBytes));
  }
  return batch;
}

void BatchReader::Read(std::span<const Extent> extents, const Deliver& deliver,
                       ReadCounts* counts) {
  if (extents.empty()) return;
  const Batch batch = Plan(extents, deliver);
  uses_io_uring() ? ReadWithQueue(batch) : ReadWithThreads(batch);
  if (counts == nullptr) return;
  int64_t bytes = 0;
  for (const Request& request : batch.requests) bytes += request.bytes;
  counts->extents += std::ssize(extents);
  counts->requests += std::ssize(batch.requests);
  counts->bytes += bytes;
}

template <class T>
std::unique_ptr<T> BatchReader::Borrow(std::vector<std::unique_ptr<T>>& idle) {
  const std::scoped_lock lock(mutex_);
  if (idle.empty()) return nullptr;
  std::unique_ptr<T> last = std::move(idle.back());
  idle.pop_back();
  return last;
}

void BatchReader::ReadWithQueue(const Batch& batch) {
  std::unique_ptr<Queue> queue = Borrow(idle_queues_);
  if (!queue) queue = Queue::Create();
  // A limit on locked memory or descriptors can refuse a further ring.
  if (!queue) return ReadWithThreads(batch);
  const std::exception_ptr failure = queue->Read(batch);
  const std::scoped_lock lock(mutex_);
  idle_queues_.push_back(std::move(queue));
  if (failure) std::rethrow_exception(failure);
}

void BatchReader::ReadWithThreads(const Batch& batch) {
  std::atomic<size_t> next = 0;
  const auto work = [&](size_t /*thread*/) {
    std::unique_ptr<Buffer> buffer = Borrow(idle_buffers_);
    if (!buffer) buffer = std::make_unique<Buffer>();
    std::byte* memory = buffer->Reserve(batch.buffer_bytes);
    for (size_t i = next++; i < batch.requests.size(); i = next++) {
      batch.Finish(batch.requests[i], memory, /*read=*/-1);
    }
    const std::scoped_lock lock(mutex_);
    idle_buffers_.push_back(std::move(buffer));
  };
  pool_ ? pool_->Run(std::min<size_t>(threads_, batch.requests.size()), work) : work(0);
}

std::string IoMode(bool direct, bool io_uring, int64_t threads) {
  return StrFormat("{}, {}", direct ? "direct I/O" : "NO direct I/O, page cache in use",
                   io_uring ? "io_uring" : StrFormat("no io_uring, {} I/O threads", threads));
}

int64_t DirectIoAlignment(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kProbeName;
  // Some file systems refuse at open, others at the first transfer.
  const int file = open(path.c_str(), O_CREAT | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);
  alignas(kPageBytes) std::array<std::byte, kPageBytes> page{};
  const bool written = file >= 0 && pwrite(file, page.data(), kPageBytes, 0) >= 0;
  const bool refused = !written && (errno == EINVAL || errno == EOPNOTSUPP);
  const bool by_sector = written && pread(file, page.data(), kSectorBytes, kSectorBytes) > 0;
  const int64_t stated = written ? StatedAlignment(file) : kPageBytes;
  if (file >= 0) close(file);
  unlink(path.c_str());
  return refused ? 0 : UsableAlignment(stated, by_sector);
}

int64_t DirectReadAlignment(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC);
  if (file < 0) return 0;
  alignas(kPageBytes) std::array<std::byte, kPageBytes> page{};
  const bool read = pread(file, page.data(), kPageBytes, 0) >= 0;
  const bool by_sector = pread(file, page.data(), kSectorBytes, kSectorBytes) > 0;
  const int64_t stated = StatedAlignment(file);
  close(file);
  return read ? UsableAlignment(stated, by_sector) : 0;
}

}  // namespace recperf::internal
