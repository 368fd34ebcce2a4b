// The rows that were written last, in a hash table. It has two halves: when one is full, a thread
// saves it while the other fills. A half stays readable until it is filled again.
//
// One thread at a time may write, flush or wait, and any number may read beside it. Once a half
// could not be saved, the first three throw that failure.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <shared_mutex>
#include <span>
#include <vector>

#include "lib/core/interrupt.h"
#include "lib/store/row_store.h"

namespace recperf::internal {

struct BufferedRow {
  RowKey key;
  std::span<std::byte> bytes;  // none if it was erased
};

class RowBuffer {
 public:
  enum class Found : uint8_t { kUnknown, kRow, kErased };

  using RowBytes = std::function<int64_t(int64_t table)>;
  // Gets each key once, in no order.
  using Save = std::function<void(std::span<const BufferedRow>)>;

  // REQUIRES: `bytes` is at least 2.
  RowBuffer(int64_t bytes, RowBytes row_bytes, Save save);
  // Waits for the save under way, and drops the rest.
  ~RowBuffer();

  // Without `rows` it erases the keys.
  void Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows);
  // Copies the rows that it has. What it does not know has been saved, if it was ever written.
  std::vector<Found> Read(std::span<const RowKey> keys, std::span<std::byte* const> rows) const;

  // For the save under way. `wait` may be null.
  void AwaitSave(const Interruptible* wait);
  // Saves all rows.
  void Flush(const Interruptible* wait);
  // REQUIRES: nothing was written since the last Flush.
  void Forget();

  // Adds the buffer's memory, and the rows that are not yet saved.
  void AddTo(StoreStats& stats) const;

 private:
  class Half;

  void StartSave(const Interruptible* wait);

  const RowBytes row_bytes_;
  const Save save_;
  mutable std::shared_mutex mutex_;
  std::unique_ptr<Half> filling_;
  std::unique_ptr<Half> full_;
  std::shared_future<void> saving_;  // last, so that it ends first
};

}  // namespace recperf::internal
