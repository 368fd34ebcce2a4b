#include "bench/harness/usage.h"

#include <fcntl.h>
#include <liburing.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <string>

#include "bench/harness/machine.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

int64_t BytesRead() { return NumberInFile("/proc/self/io", "read_bytes"); }
int64_t BytesWritten() { return NumberInFile("/proc/self/io", "write_bytes"); }
int64_t Memory(const char* key) { return NumberInFile("/proc/self/status", key) << 10; }

void Drop(int file) {
  fdatasync(file);
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
}

}  // namespace

void UsageMeter::Measure(const std::function<void()>& work) {
  const bool peak_was_reset =
      static_cast<bool>(std::ofstream("/proc/self/clear_refs") << "5" << std::flush);
  const int64_t memory_before = Memory("RssAnon");
  const int64_t read_before = BytesRead();
  const int64_t written_before = BytesWritten();
  work();
  read_bytes_ += BytesRead() - read_before;
  written_bytes_ += BytesWritten() - written_before;
  memory_ += Memory("RssAnon") - memory_before;
  const int64_t above_now = peak_was_reset ? Memory("VmHWM") - Memory("VmRSS") : 0;
  peak_memory_ = std::max(peak_memory_, memory_ + above_now);
}

void SettleMalloc() {
  for (const char* name : {"MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"}) {
    if (std::getenv(name) != nullptr) return;
  }
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  if (tunables != nullptr && std::string_view(tunables).find("_threshold=") != std::string::npos)
    return;
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

int64_t MemoryInUse() {
  malloc_trim(0);
  return Memory("RssAnon");
}

IoSupport ProbeIo(const fs::path& folder) {
  IoSupport support;
  io_uring ring{};
  support.io_uring = io_uring_queue_init(1, &ring, 0) == 0;
  if (support.io_uring) io_uring_queue_exit(&ring);

  std::string path = folder / "recperf-probe-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  if (file < 0) return support;
  unlink(path.c_str());
  constexpr ssize_t kPage = 4096;
  alignas(kPage) std::array<uint8_t, kPage> page{};
  std::iota(page.begin(), page.end(), 0);  // some file systems store no zeros
  if (pwrite(file, page.data(), kPage, 0) == kPage) {
    Drop(file);
    const int64_t before = BytesRead();
    support.counted = pread(file, page.data(), kPage, 0) == kPage && BytesRead() > before;
    support.direct_io =
        fcntl(file, F_SETFL, O_DIRECT) == 0 && pread(file, page.data(), kPage, 0) == kPage;
  }
  close(file);
  return support;
}

void DropFromPageCache(const fs::path& folder) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const int file = open(entry->path().c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) continue;
    Drop(file);
    close(file);
  }
}

}  // namespace recperf::bench
