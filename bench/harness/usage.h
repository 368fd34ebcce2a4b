// What a piece of work really takes from the machine, by the kernel's own accounts. They cover all
// threads of the process, so background work must be drained inside the work that is measured.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

namespace recperf::bench {

// Follows one side of a benchmark, over pieces of work between which other sides run.
class UsageMeter {
 public:
  void Measure(const std::function<void()>& work);

  // Bytes that went from and to block devices; reads from the page cache do not count.
  int64_t read_bytes() const { return read_bytes_; }
  int64_t written_bytes() const { return written_bytes_; }
  void ForgetBytes() { read_bytes_ = written_bytes_ = 0; }

  // The most resident memory that all the pieces so far have added together.
  int64_t peak_memory() const { return peak_memory_; }

 private:
  int64_t read_bytes_ = 0;
  int64_t written_bytes_ = 0;
  int64_t memory_ = 0;
  int64_t peak_memory_ = 0;
};

// glibc's malloc raises two thresholds as a process ages. Until then it gives freed blocks back to
// the system, and whichever side that hits pays for their pages in each iteration. This sets both
// to where they end up, unless the environment has malloc settings of its own.
void SettleMalloc();

// The process's resident memory other than files, after malloc has given back what is free.
int64_t MemoryInUse();

// What the system allows in a folder.
struct IoSupport {
  bool direct_io = false;
  bool io_uring = false;
  // Whether reads there show in a UsageMeter. They do not on tmpfs or over a network.
  bool counted = false;
};

// Tries each on a small file that has no name.
IoSupport ProbeIo(const std::filesystem::path& folder);

// Writes out the files below a folder and drops them from the page cache.
void DropFromPageCache(const std::filesystem::path& folder);

}  // namespace recperf::bench
