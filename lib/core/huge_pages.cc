#include "lib/core/huge_pages.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <fstream>
#include <new>
#include <string>

namespace recperf {
namespace {

int64_t BytesToBoundary(const void* address) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) % kHugePageBytes);
}

}  // namespace

bool HugePagesAvailable() {
  std::string modes;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
  return !modes.empty() && modes.find("[never]") == std::string::npos &&
         prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) != 1;
}

void AdviseHugePages(void* data, int64_t bytes) {
  const int64_t skip = BytesToBoundary(data);
  const int64_t whole = (bytes - skip) / kHugePageBytes * kHugePageBytes;
  // Only advice: where it fails, small pages work as well.
  if (whole > 0) madvise(static_cast<std::byte*>(data) + skip, whole, MADV_HUGEPAGE);
}

HugeBuffer::HugeBuffer(int64_t bytes)
    : mapped_bytes_(static_cast<size_t>(bytes) + kHugePageBytes),
      mapping_(mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                    0)) {
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<std::byte*>(mapping_) + BytesToBoundary(mapping_);
  AdviseHugePages(data_, bytes);
}

void HugeBuffer::KeepFromChildren() const { madvise(mapping_, mapped_bytes_, MADV_DONTFORK); }

HugeBuffer::~HugeBuffer() { munmap(mapping_, mapped_bytes_); }

}  // namespace recperf
