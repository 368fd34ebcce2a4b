// The memory of a cache's slots, which the kernels work on: on the host, or on a GPU.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace recperf::internal {

// One thread at a time copies rows in or out, and a copy is done when its call returns.
class SlotMemory {
 public:
  virtual ~SlotMemory() = default;

  // Slot s starts at rows() + s * the row's bytes.
  virtual std::byte* rows() const = 0;
  // Keeps the rows, but may move them. REQUIRES: no copy is under way.
  virtual void Grow(int64_t slots) = 0;

  // For the thread that launches kernels. Copies that follow a call of the result wait for all
  // kernels launched so far.
  virtual std::function<void()> FenceAfterKernels() = 0;

  // Into adjacent rows.
  virtual void CopyOut(std::span<const int32_t> slots, std::byte* packed) = 0;
  // Host memory in which to put the row of each slot, until EndFill.
  virtual std::vector<std::byte*> BeginFill(std::span<const int32_t> slots) = 0;
  virtual void EndFill() = 0;
};

// It has no slots yet.
std::unique_ptr<SlotMemory> HostSlots(int64_t row_bytes);

}  // namespace recperf::internal
