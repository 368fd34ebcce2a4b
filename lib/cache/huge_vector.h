#pragma once

#include <cstddef>
#include <new>
#include <vector>

#include "lib/core/huge_pages.h"

namespace recperf::internal {

template <class T>
struct HugeAllocator {
  using value_type = T;

  HugeAllocator() = default;
  template <class Other>
  explicit HugeAllocator(const HugeAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    void* memory = operator new(count * sizeof(T), Alignment(count));
    AdviseHugePages(memory, static_cast<int64_t>(count * sizeof(T)));
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, size_t count) { operator delete(memory, Alignment(count)); }
  bool operator==(const HugeAllocator&) const = default;

  static std::align_val_t Alignment(size_t count) {
    return static_cast<std::align_val_t>(count * sizeof(T) < kHugePageBytes ? 64 : kHugePageBytes);
  }
};

// For arrays that are read at random.
template <class T>
using HugeVector = std::vector<T, HugeAllocator<T>>;

}  // namespace recperf::internal
