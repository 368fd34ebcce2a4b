#include "lib/cache/slot_memory.h"

#include <algorithm>

#include "lib/core/huge_pages.h"

namespace recperf::internal {
namespace {

class HostMemory final : public SlotMemory {
 public:
  explicit HostMemory(int64_t row_bytes) : row_bytes_(row_bytes) {}

  std::byte* rows() const override { return memory_->data(); }

  void Grow(int64_t slots) override {
    auto grown = std::make_unique<HugeBuffer>(slots * row_bytes_);
    if (memory_) std::copy_n(rows(), slots_ * row_bytes_, grown->data());
    memory_ = std::move(grown);
    slots_ = slots;
  }

  // CPU kernels are done when their launch returns.
  std::function<void()> FenceAfterKernels() override {
    return [] {};
  }

  void CopyOut(std::span<const int32_t> slots, std::byte* packed) override {
    for (const int32_t slot : slots)
      packed = std::copy_n(rows() + slot * row_bytes_, row_bytes_, packed);
  }

  std::vector<std::byte*> BeginFill(std::span<const int32_t> slots) override {
    std::vector<std::byte*> addresses;
    addresses.reserve(slots.size());
    for (const int32_t slot : slots) addresses.push_back(rows() + slot * row_bytes_);
    return addresses;
  }

  void EndFill() override {}

 private:
  const int64_t row_bytes_;
  int64_t slots_ = 0;
  std::unique_ptr<HugeBuffer> memory_;
};

}  // namespace

std::unique_ptr<SlotMemory> HostSlots(int64_t row_bytes) {
  return std::make_unique<HostMemory>(row_bytes);
}

}  // namespace recperf::internal
