// Rows in memory, in front of slower storage. Needs no libtorch.
//
// The calling thread makes every decision (directory.h), and two workers move the bytes, batch by
// batch. The reader copies a batch's victims aside and fills its slots, while the writer saves the
// victims. The next batch waits for that, so a read always sees every earlier eviction.
//
// Use a cache from one thread at a time. After any failure, of the storage or of an allocation,
// rows may have been lost, so every later request and wait throws.

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "lib/cache/directory.h"
#include "lib/cache/slot_memory.h"
#include "lib/cache/slot_places.h"
#include "lib/cache/worker.h"
#include "lib/core/first_failure.h"

namespace recperf::internal {

// What is behind a cache. One Load and one Save may run at once, on different keys.
class RowBacking {
 public:
  virtual ~RowBacking() = default;
  virtual void Load(std::span<const RowKey> keys, std::span<std::byte* const> rows) = 0;
  // `rows` are copies, which it may change.
  virtual void Save(std::span<const RowKey> keys, std::span<std::byte* const> rows) = 0;
  // Runs alone.
  virtual void Erase(std::span<const RowKey> keys) = 0;
};

// The counts are exact for a given sequence of calls.
struct CacheStats {
  int64_t hits = 0;       // distinct rows of a batch that were cached
  int64_t tier_hits = 0;  // those that were in the host tier
  int64_t misses = 0;     // those that were loaded
  int64_t write_backs = 0;
  int64_t peak_rows = 0;  // above the capacity if batches have overflowed it
  int64_t peak_bytes = 0;
  double admit_seconds = 0;
  double wait_seconds = 0;
  double load_seconds = 0;
  double save_seconds = 0;
};

class RowCache {
 public:
  // A batch whose rows are pinned.
  struct Ticket {
    std::vector<int64_t> slots;  // one for each id
    std::vector<int32_t> pinned;
    int64_t job = 0;
    // For RowsOf.
    std::vector<int64_t> rows;
    int64_t packing = -1;
  };

  // `slot_bytes` is by table. `backing` must outlive the cache. Null `memory` means host memory.
  RowCache(const CacheOptions& options, std::vector<int64_t> slot_bytes, RowBacking& backing,
           std::unique_ptr<SlotMemory> memory = nullptr);
  // Dirty rows are dropped.
  ~RowCache();

  // As the directory's.
  void Announce(std::span<const IdRun> runs);
  void Withdraw(std::span<const IdRun> runs);

  // Pins a batch and starts to load its misses.
  Ticket Request(std::span<const IdRun> runs, Access access = Access::kTraining,
                 Notice notice = Notice::kNone);
  // Request and Await in one. On the host the caller then moves the rows itself, which is faster
  // than waking the reader and waiting for it.
  Ticket Fetch(std::span<const IdRun> runs, Access access, Notice notice);
  // Waits until the batch's rows are in their slots.
  void Await(const Ticket& ticket);
  // REQUIRES: Await has returned.
  void MarkDirty(const Ticket& ticket);
  void Release(const Ticket& ticket) noexcept;

  // Drops the rows here and in the backing. Pinned ones are loaded again.
  void Erase(std::vector<RowKey> keys);

  // For each id, a number n: its row starts at rows() + n * stride(). Negative for a negative id.
  // The numbers hold until packings() changes.
  std::span<const int64_t> RowsOf(Ticket& ticket) const;
  int64_t packings() const { return packings_; }
  // Waits for moves of pinned rows. Valid until the next Request or Erase.
  std::byte* rows();
  int64_t stride() const { return places_.unit(); }
  int64_t num_strides() const { return memory_bytes_ / stride(); }

  // Waits for the workers. Until the next Request, the caller may then use the backing itself.
  void Drain();
  // Drains, then saves all dirty rows.
  void Flush();

  CacheStats stats() const;

 private:
  struct Job;

  // The ticket does not yet have its job.
  std::pair<Ticket, Job> Admit(std::span<const IdRun> runs, Access access, Notice notice);
  // Gives the traffic's rows their places, in memory that is large enough.
  Job Prepare(Traffic traffic);
  // Has the reader move them.
  void Post(Job job);
  Job Plan(Traffic traffic);
  void ChangePlaces(const Traffic& traffic, Job& job);
  void Run(Job& job);
  void SaveDirtyRows();
  void Save(std::span<const RowKey> keys, std::span<std::byte* const> rows);

  const std::vector<int64_t> slot_bytes_;
  RowBacking& backing_;
  CacheDirectory directory_;
  SlotPlaces places_;
  SlotPlaces tier_places_;
  const bool on_host_;
  const std::unique_ptr<SlotMemory> memory_;
  int64_t memory_bytes_;
  const std::unique_ptr<SlotMemory> tier_ = HostSlots();
  std::vector<std::byte> aside_;
  int64_t packings_ = 0;
  int64_t pinned_rows_job_ = 0;  // the last that changes rows which were already pinned
  int64_t last_job_ = 0;
  FirstFailure failure_{"the TBE"};
  CacheStats stats_;
  std::atomic<double> load_seconds_ = 0;
  std::atomic<double> save_seconds_ = 0;

  // Last, so that they stop first; the reader before the writer, which it may be waiting for.
  Worker writer_{"recperf-writer"};
  Worker reader_{"recperf-cache"};
};

}  // namespace recperf::internal
