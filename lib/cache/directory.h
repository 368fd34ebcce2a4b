// Decides which row lives in which slot of the cache and of its host tier. It moves no bytes, and
// one thread uses it, so its decisions depend only on the order of the calls.
//
// A batch pins its rows until it is released, and a pinned row is never evicted. If the pinned rows
// exceed the capacity, they get overflow slots, which the next batch gives back. The host tier
// holds the latest victims; a row is never in both.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lib/cache/options.h"
#include "lib/store/row_store.h"

namespace recperf::internal {

// Ids of one table. A negative id is no row.
struct IdRun {
  int64_t table;
  std::span<const int64_t> ids;
};

// Rows, and the slots that they go to or come from.
struct Moves {
  std::vector<RowKey> keys;
  std::vector<int32_t> slots;
};

struct TierMoves {
  std::vector<int32_t> slots;
  std::vector<int32_t> tier_slots;
};

// Every slot that these name must be read before any is written.
struct Traffic {
  Moves write_backs;       // cache to store
  Moves tier_write_backs;  // host tier to store
  TierMoves demotions;     // cache to host tier
  TierMoves promotions;    // host tier to cache
  Moves fills;             // store to cache
  Moves refills;           // store to slots that stay their rows'
  // The slots that rows have left, whether or not they went anywhere.
  std::vector<int32_t> freed;
  std::vector<int32_t> tier_freed;
};

struct Admission : Traffic {
  std::vector<int64_t> slots;   // one for each id, runs joined; -1 for a negative id
  std::vector<int32_t> pinned;  // one for each distinct row
};

enum class Access {
  kTraining,
  kReadOnly,  // its rows are not written back unless dirty, even with WriteBack::kEveryVictim
};

enum class Notice {
  kNone,
  kAnnounced,  // it is the first of the announced batches
};

class CacheDirectory {
 public:
  // `slot_bytes` is by table. Without it, options.bytes has no effect.
  explicit CacheDirectory(const CacheOptions& options, std::vector<int64_t> slot_bytes = {});
  ~CacheDirectory();

  // A batch that will come after those announced so far. It takes no slots. REQUIRES: the policy is
  // kLookahead, and fewer than kMostAnnouncedBatches are announced.
  void Announce(std::span<const IdRun> runs);
  // The first announced batch, which has these runs, will not come.
  void Withdraw(std::span<const IdRun> runs);

  // Pins the rows of a batch, evicting others to make room.
  Admission Admit(std::span<const IdRun> runs, Access access = Access::kTraining,
                  Notice notice = Notice::kNone);
  void MarkDirty(std::span<const int32_t> pinned);
  void Release(std::span<const int32_t> pinned);

  // Drops these rows, dirty or not. Those that are pinned stay, as refills.
  Traffic Forget(std::span<const RowKey> keys);

  // All dirty rows of both tiers, pinned or not, as write-backs. They stay where they are and count
  // as clean from now on.
  Traffic TakeDirty();

  // One more than the highest slot ever given out.
  int64_t num_slots() const;

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace recperf::internal
