// Transparent huge pages. They make page faults rare and keep random reads out of the page tables.

#pragma once

#include <cstddef>
#include <cstdint>

namespace recperf {

inline constexpr int64_t kHugePageBytes = int64_t{2} << 20;

// Whether the system gives huge pages to memory that asks for them.
bool HugePagesAvailable();

// Asks for huge pages in the part of a range that can hold whole ones. Call it before first use.
void AdviseHugePages(void* data, int64_t bytes);

// Zeroed memory that starts on a huge-page boundary and is committed as it is touched.
class HugeBuffer {
 public:
  // Throws std::bad_alloc.
  explicit HugeBuffer(int64_t bytes);
  ~HugeBuffer();

  HugeBuffer(const HugeBuffer&) = delete;
  HugeBuffer& operator=(const HugeBuffer&) = delete;

  std::byte* data() const { return data_; }

  // For memory that a disk reads into. Before Linux 6.5, a fork in the middle of a direct read
  // could give the bytes to the child. REQUIRES: a child neither uses nor destroys this object.
  void KeepFromChildren() const;

 private:
  size_t mapped_bytes_;
  void* mapping_;
  std::byte* data_;
};

}  // namespace recperf
