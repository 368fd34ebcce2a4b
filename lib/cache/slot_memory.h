// The memory of a cache's slots, which the kernels work on: on the host, or on a GPU.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "lib/cache/slot_places.h"

namespace recperf::internal {

// One thread at a time copies rows in or out, and a copy is done when its call returns.
class SlotMemory {
 public:
  virtual ~SlotMemory() = default;

  // The first call on a thread that exists only to copy these rows.
  virtual void AdoptThread() {}

  // Where a Place's offset counts from.
  virtual std::byte* rows() const = 0;
  // Keeps the rows, but may move them. REQUIRES: no copy is under way.
  virtual void Grow(int64_t bytes) = 0;

  // For the thread that launches kernels. Copies that follow a call of the result wait for all
  // kernels launched so far.
  virtual std::function<void()> FenceAfterKernels() = 0;

  // Copies the row at places[i] to rows[i].
  virtual void CopyOut(std::span<const Place> places, std::span<std::byte* const> rows) = 0;
  // Host memory in which to put the row of each place, until EndFill.
  virtual std::vector<std::byte*> BeginFill(std::span<const Place> places) = 0;
  virtual void EndFill() = 0;

  // Moves the rows, through a bounded buffer.
  void Shift(const Shifts& shifts);
};

// It has no room yet.
std::unique_ptr<SlotMemory> HostSlots();

// Copies sizes[i].bytes from from[i] to to[i]. Either may lie anywhere, so it prefetches both.
void CopyRows(std::span<const Place> sizes, std::span<std::byte* const> from,
              std::span<std::byte* const> to);

// Makes `buffer` large enough for rows of these sizes, and returns where each goes.
std::vector<std::byte*> LayOut(std::span<const Place> places, std::vector<std::byte>& buffer);

// How many of the first rows to copy at once, so that a buffer for them stays small. At least one.
size_t RowsAtOnce(std::span<const Place> places);

}  // namespace recperf::internal
