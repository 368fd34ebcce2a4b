#include "bench/harness/raw_disk.h"

#include <fcntl.h>
#include <liburing.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <map>
#include <thread>
#include <utility>
#include <vector>

#include "bench/harness/trial.h"
#include "lib/core/arithmetic.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

constexpr int kDeepestQueue = 256;
constexpr unsigned kMostRings = 16;
constexpr int64_t kWriteBytes = 4 << 20;
constexpr int64_t kPage = 4096;
constexpr int64_t kLargestMerge = 128 << 10;

// `result` is a byte count, or minus errno.
void CheckTransfer(int64_t result, int64_t wanted) {
  if (result == wanted) return;
  throw IoError(StrFormat("raw I/O failed: {}", result < 0
                                                    ? std::strerror(static_cast<int>(-result))
                                                    : "a short transfer; is the disk full?"));
}

int64_t OrErrno(ssize_t result) { return result < 0 ? -errno : result; }

template <class Choice, class Trial>
Choice Fastest(const std::vector<Choice>& choices, const Trial& trial) {
  return choices[FastestWay(choices.size(), [&](size_t way) { trial(choices[way]); })];
}

// Runs work(0) on this thread, and the others on threads of their own.
template <class Work>
void OnThreads(int threads, const Work& work) {
  std::vector<std::future<void>> others;
  for (int t = 1; t < threads; ++t) others.push_back(std::async(std::launch::async, work, t));
  work(0);
  for (std::future<void>& other : others) other.get();
}

std::string Threads(int count) { return StrFormat("{} thread{}", count, count == 1 ? "" : "s"); }

}  // namespace

RawDisk::RawDisk(const std::filesystem::path& folder, int64_t file_bytes, int64_t read_bytes)
    : file_bytes_(RoundUp(file_bytes, kWriteBytes)),
      read_bytes_(RoundUp(read_bytes, 512)),
      buffer_(kWriteBytes + kDeepestQueue * (RoundUp(read_bytes, kPage) + kLargestMerge)),
      random_(file_bytes) {
  // Some disks compress, or skip zeros.
  std::generate_n(reinterpret_cast<uint64_t*>(buffer_.data()), kWriteBytes / 8, std::ref(random_));
  OpenRings();
  Open(folder);
  try {
    WriteSequential(file_bytes_);
    fsync(file_);
    if (pread(file_, ReadBuffer(0, 0), sector_bytes_, sector_bytes_) < 0) {
      sector_bytes_ = kPage;
      read_bytes_ = RoundUp(read_bytes_, kPage);
    }
    ChooseQueues();
  } catch (...) {
    close(file_);
    throw;
  }
}

RawDisk::~RawDisk() { close(file_); }

void RawDisk::CloseRing::operator()(io_uring* ring) const {
  io_uring_queue_exit(ring);
  delete ring;
}

// More threads than CPUs can gain, where submitting a request blocks.
void RawDisk::OpenRings() {
  while (rings_.size() < std::min(2 * std::thread::hardware_concurrency(), kMostRings)) {
    auto ring = std::make_unique<io_uring>();
    if (io_uring_queue_init(kDeepestQueue, ring.get(), IORING_SETUP_COOP_TASKRUN) != 0 &&
        io_uring_queue_init(kDeepestQueue, ring.get(), 0) != 0) {
      return;
    }
    rings_.emplace_back(ring.release());
  }
}

void RawDisk::Open(const std::filesystem::path& folder) {
  std::string path = folder / "raw-XXXXXX";
  file_ = mkostemp(path.data(), O_CLOEXEC);
  if (file_ < 0) throw IoError(StrFormat("cannot create {}: {}", path, std::strerror(errno)));
  unlink(path.c_str());
  direct_ = fcntl(file_, F_SETFL, O_DIRECT) == 0;
}

void RawDisk::ChooseQueues() {
  // The trial takes seconds, and a run's benchmarks would repeat it on the same disk.
  static std::map<std::pair<dev_t, int64_t>, Queues> known;
  struct stat status{};
  fstat(file_, &status);
  const std::pair kind(status.st_dev, read_bytes_);
  if (const auto found = known.find(kind); found != known.end()) {
    queues_ = found->second;
    return;
  }
  constexpr int64_t kTrialReads = 4096;
  std::vector<Queues> choices{{.threads = 8}, {.threads = 32}, {.threads = 128}};
  for (int threads = 1; threads <= std::ssize(rings_); threads *= 2) {
    for (const int depth : {8, 32, 128, kDeepestQueue}) choices.push_back({threads, depth});
  }
  queues_ = Fastest(choices, [this](Queues way) { Read(Draw(kTrialReads, read_bytes_, 0), way); });
  known[kind] = queues_;
}

void RawDisk::ChooseGap(int64_t count) {
  gap_ = Fastest<int>({0, 8 << 10, 16 << 10, 32 << 10},
                      [&](int gap) { Read(Draw(count, read_bytes_, gap), queues_); });
}

void RawDisk::ChooseWriters(int64_t bytes) {
  constexpr int64_t kMostTrialBytes = 16 * kWriteBytes;
  writers_ = Fastest<int>({1, 2, 4, 8, 16},
                          [&](int threads) { Write(std::min(bytes, kMostTrialBytes), threads); });
}

std::string RawDisk::ReadMethod() const {
  const std::string threads = Threads(queues_.threads);
  return StrFormat("{} B, {}{}", read_bytes_,
                   queues_.depth > 1
                       ? StrFormat("io_uring, {} at queue depth {}", threads, queues_.depth)
                       : threads,
                   gap_ > 0 ? StrFormat(", merged within {} KiB", gap_ >> 10) : "");
}

std::string RawDisk::WriteMethod() const { return Threads(writers_); }

void RawDisk::Write(int64_t bytes, int threads) {
  const int64_t largest = std::min(RoundUp(bytes / threads + 1, kPage), kWriteBytes);
  std::vector<Request> pieces;
  for (int64_t left = RoundUp(bytes, kPage); left > 0; left -= pieces.back().bytes) {
    pieces.push_back({write_at_, std::min({left, largest, file_bytes_ - write_at_})});
    write_at_ = (write_at_ + pieces.back().bytes) % file_bytes_;
  }
  std::atomic<size_t> next = 0;
  OnThreads(threads, [&](int /*thread*/) {
    for (size_t i = next++; i < pieces.size(); i = next++) {
      const auto [offset, size] = pieces[i];
      CheckTransfer(OrErrno(pwrite(file_, buffer_.data(), size, offset)), size);
    }
  });
}

void RawDisk::ReadRequests(int64_t count, int64_t bytes) {
  if (count == 0) return;
  const int64_t size = std::clamp(bytes / count / sector_bytes_ * sector_bytes_, sector_bytes_,
                                  std::max(read_bytes_, kLargestMerge));
  std::vector<Request> requests = Draw(count, size, /*gap=*/0);
  // Or the system would merge those that happen to touch.
  std::ranges::shuffle(requests, random_);
  Read(requests, queues_);
}

std::vector<RawDisk::Request> RawDisk::Draw(int64_t count, int64_t bytes, int64_t gap) {
  std::uniform_int_distribution<int64_t> place(0, file_bytes_ / bytes - 1);
  std::vector<int64_t> offsets(count);
  std::ranges::generate(offsets, [&] { return place(random_) * bytes; });
  std::ranges::sort(offsets);
  std::vector<Request> requests;
  for (const int64_t offset : offsets) {
    Request* last = requests.empty() || gap == 0 ? nullptr : &requests.back();
    if (last != nullptr && offset < last->offset + last->bytes + gap &&
        offset + bytes - last->offset <= kLargestMerge) {
      last->bytes = offset + bytes - last->offset;
    } else {
      requests.push_back({offset, bytes});
    }
  }
  return requests;
}

// Nobody looks at the data, so reads may overlap in the buffer.
std::byte* RawDisk::ReadBuffer(int64_t reader, int64_t bytes) const {
  return buffer_.data() + kWriteBytes + reader * RoundUp(bytes, kPage);
}

void RawDisk::Read(std::span<const Request> requests, Queues queues) {
  OnThreads(queues.threads, [&](int thread) {
    const size_t first = requests.size() * thread / queues.threads;
    const auto share =
        requests.first(requests.size() * (thread + 1) / queues.threads).subspan(first);
    if (queues.depth > 1) return ReadWithRing(rings_[thread].get(), share, queues.depth);
    for (const auto [offset, bytes] : share) {
      CheckTransfer(OrErrno(pread(file_, ReadBuffer(thread, bytes), bytes, offset)), bytes);
    }
  });
}

void RawDisk::ReadWithRing(io_uring* ring, std::span<const Request> requests, int depth) {
  const int64_t count = std::ssize(requests);
  int64_t queued = 0;
  std::pair<int64_t, int64_t> failure;  // what a read returned, and what it should have
  for (int64_t done = 0; done < count;) {
    for (; queued < count && queued - done < depth; ++queued) {
      const auto [offset, bytes] = requests[queued];
      io_uring_sqe* entry = io_uring_get_sqe(ring);
      io_uring_prep_read(entry, file_, ReadBuffer(queued % depth, bytes), bytes, offset);
      io_uring_sqe_set_data64(entry, bytes);
    }
    // Reaping a quarter of the queue at once saves system calls and leaves the disk busy.
    const int status = io_uring_submit_and_wait(ring, std::min<int64_t>(queued - done, depth / 4));
    if (status < 0 && status != -EINTR) CheckTransfer(status, 0);
    for (io_uring_cqe* event = nullptr; io_uring_peek_cqe(ring, &event) == 0; ++done) {
      if (std::cmp_not_equal(event->res, event->user_data))
        failure = {event->res, event->user_data};
      io_uring_cqe_seen(ring, event);
    }
  }
  CheckTransfer(failure.first, failure.second);
}

}  // namespace recperf::bench
