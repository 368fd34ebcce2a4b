#include "lib/gather/reusable_block.h"

#include <c10/core/CPUAllocator.h>

#include <cstddef>
#include <cstdlib>

namespace recperf {
namespace {

constexpr uintptr_t kAlignment = 64;

// The byte before the data says how far back malloc's block starts. libtorch's copy-on-write
// cannot share a storage that keeps this in a context of its own.
void Free(void* data) {
  c10::profiledCPUMemoryReporter().Delete(data);
  auto* bytes = static_cast<uint8_t*>(data);
  std::free(bytes - bytes[-1]);
}

}  // namespace

c10::Storage ReusableBlock(int64_t bytes) {
  c10::Allocator* allocator = c10::GetCPUAllocator();
  if (allocator != c10::GetDefaultCPUAllocator()) return {};
  auto* block = static_cast<uint8_t*>(std::malloc(bytes + kAlignment));
  if (block == nullptr) return {};
  const uintptr_t skip = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
  uint8_t* data = block + skip;
  data[-1] = static_cast<uint8_t>(skip);
  c10::DataPtr owner(data, data, &Free, c10::DeviceType::CPU);
  c10::profiledCPUMemoryReporter().New(data, bytes);
  return {c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes), std::move(owner), allocator,
          /*resizable=*/false};
}

}  // namespace recperf
