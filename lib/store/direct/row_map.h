// Where each row of the direct store is: now, and for every snapshot. Thread-safe.

#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "lib/core/first_failure.h"
#include "lib/store/direct/location.h"
#include "lib/store/direct/row_index.h"
#include "lib/store/direct/segment.h"
#include "lib/store/row_store.h"

namespace recperf::internal {

// Segments by slot. Holding one keeps its file and its slot as they are.
using Pins = std::vector<SegmentRef>;

class RowMap {
 public:
  // Costs nothing to take. It then learns the old location of each row that is overwritten.
  class Snapshot : public RowStore::Snapshot {
   public:
    explicit Snapshot(RowMap& map);
    ~Snapshot() override;

    Snapshot(const Snapshot&) = delete;
    Snapshot& operator=(const Snapshot&) = delete;

   private:
    friend class RowMap;
    RowMap& map_;
    RowIndex overwritten_;
    Pins pins_;
  };

  enum class Change {
    kNewValues,
    kSameValues,  // the rows have only moved, so snapshots can follow them
  };

  explicit RowMap(int64_t rows_per_block) : rows_per_block_(rows_per_block) {}

  // As RowIndex::AddTables. Publish then has nothing to refuse.
  void AddTables(std::span<const RowKey> keys);
  // Records that the rows of `keys` are now in one block, from `first` on. It passes over those
  // that their segment already knows to be dead.
  void Publish(std::span<const RowKey> keys, Location first, Change change);
  // Returns whether any of them had a row.
  bool Erase(std::span<const RowKey> keys);

  // Sets found[i] to the location of keys[i], and adds their segments to `pins`.
  void Find(std::span<const RowKey> keys, const Snapshot* snapshot, std::span<Location> found,
            Pins& pins) const;

  // Returns work(segments, index), run under the lock that guards both.
  template <class Work>
  auto With(const Work& work) {
    const std::scoped_lock lock(mutex_);
    return work(segments_, static_cast<const RowIndex&>(index_));
  }

  int64_t rows() const;
  // Those of the snapshots included.
  int64_t index_bytes() const;

 private:
  void Record(std::span<const RowKey> keys, Location first, Change change);
  void MarkDead(std::span<const Location> locations);
  void KeepForSnapshots(std::span<const RowKey> keys, std::span<const Location> before);
  void Pin(std::span<const Location> locations, Pins& pins) const;

  const int64_t rows_per_block_;
  mutable std::mutex mutex_;
  RowIndex index_;
  SegmentSet segments_;
  std::vector<Snapshot*> snapshots_;
  FirstFailure failure_{"the store"};
};

}  // namespace recperf::internal
