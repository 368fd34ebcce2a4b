// Direct I/O on one plain file, with no store around it: the ceiling of the rows that a disk
// bounds.

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "lib/core/huge_pages.h"

struct io_uring;  // NOLINT(readability-identifier-naming): liburing's

namespace recperf::bench {

class RawDisk {
 public:
  // Writes a file of about `file_bytes` in `folder`, and finds the best threads and queue depth for
  // random reads of `read_bytes`, which is rounded up to what the disk allows. Throws IoError.
  RawDisk(const std::filesystem::path& folder, int64_t file_bytes, int64_t read_bytes);
  ~RawDisk();

  RawDisk(const RawDisk&) = delete;
  RawDisk& operator=(const RawDisk&) = delete;

  // One thread may read while another writes.

  // Separate reads of `read_bytes`.
  void ReadRandom(int64_t count) { ReadRequests(count, count * read_bytes_); }
  // Separate reads of one size that add up to about `bytes`, such as those that a store has made.
  void ReadRequests(int64_t count, int64_t bytes);
  // Random rows of `read_bytes` that are asked for together, so that neighbours can share a read.
  void ReadBatch(int64_t count) { Read(Draw(count, read_bytes_, gap_), queues_); }
  // Goes on where the last call stopped, and wraps around. Rounds up to a multiple of 4 KiB.
  void WriteSequential(int64_t bytes) { Write(bytes, writers_); }

  // Finds how far apart neighbours in batches of `count` rows may be and still gain by merging.
  void ChooseGap(int64_t count);

  // Finds how many threads write this many bytes fastest.
  void ChooseWriters(int64_t bytes);

  // Such as "512 B, io_uring, 2 threads at queue depth 64".
  std::string ReadMethod() const;
  // Such as "4 threads".
  std::string WriteMethod() const;
  bool direct() const { return direct_; }

 private:
  struct Request {
    int64_t offset;
    int64_t bytes;
  };

  struct Queues {
    int threads = 1;
    int depth = 1;  // of each thread: above 1 it has a ring, and otherwise its reads block
  };

  struct CloseRing {
    void operator()(io_uring* ring) const;
  };
  using Ring = std::unique_ptr<io_uring, CloseRing>;

  void OpenRings();
  void Open(const std::filesystem::path& folder);
  void ChooseQueues();
  // In rising order. Reads that are less than `gap` apart become one.
  std::vector<Request> Draw(int64_t count, int64_t bytes, int64_t gap);
  std::byte* ReadBuffer(int64_t reader, int64_t bytes) const;
  void Read(std::span<const Request> requests, Queues queues);
  void ReadWithRing(io_uring* ring, std::span<const Request> requests, int depth);
  void Write(int64_t bytes, int threads);

  int64_t file_bytes_;
  int64_t read_bytes_;
  HugeBuffer buffer_;
  int file_ = -1;
  bool direct_ = true;
  std::vector<Ring> rings_;  // none where io_uring is not allowed
  int64_t sector_bytes_ = 512;
  Queues queues_;
  int writers_ = 1;
  int64_t gap_ = 0;
  int64_t write_at_ = 0;
  std::mt19937_64 random_;
};

}  // namespace recperf::bench
