// The files of the direct store's log, and which of them to reclaim next.

#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "lib/core/file.h"

namespace recperf::internal {

// A file is not deleted or written over while anyone but the SegmentSet holds its Segment.
struct Segment {
  enum class State { kOpen, kClosed, kEmptied };

  Segment(const std::filesystem::path& folder, int64_t number, int flags);

  const File file;
  const int64_t number;  // rises with time
  // Whether a commit may have a link to the file. Some file systems, such as sshfs, count no links.
  std::atomic<bool> in_commit = false;
  // The rest is guarded as the set is, and only `live`, `dead` and `state` change once it is
  // closed.
  int64_t slot = 0;
  State state = State::kOpen;
  // The place of its first block in the order of writing. None if it is older than this process.
  std::optional<int64_t> first_block;
  int64_t blocks = 0;
  int64_t rows = 0;
  int64_t live = 0;  // rows that the index points to
  // A bit for each row, set for those that it does not.
  std::vector<uint64_t> dead;

  bool IsDead(int64_t row) const {
    return row / 64 < std::ssize(dead) && (dead[row / 64] >> (row % 64) & 1) != 0;
  }
};

using SegmentRef = std::shared_ptr<Segment>;

std::filesystem::path SegmentPath(const std::filesystem::path& folder, int64_t number);
// In rising order.
std::vector<int64_t> SegmentNumbers(const std::filesystem::path& folder);

// Not thread-safe.
class SegmentSet {
 public:
  // For one of several logs, which share the limit on open files.
  void ShareFilesAmong(int64_t logs) { logs_ = logs; }
  // How many segments should hold the live rows.
  int64_t SegmentsOfLiveRows() const;

  // Gives it a slot.
  void Add(const SegmentRef& segment);
  const SegmentRef& operator[](int64_t slot) const { return slots_[slot]; }

  std::vector<SegmentRef> Closed() const;
  // Old versions of rows, in the closed segments.
  int64_t DeadRows() const;

  // The closed segment to empty next, or null: one that is all dead; the deadest while there are
  // more than `most_dead_rows`; the smallest while there are too many files.
  SegmentRef Victim(int64_t most_dead_rows) const;

  // Whether there are emptied segments that nobody holds.
  bool HasUnused() const;
  std::vector<SegmentRef> TakeUnused();

 private:
  std::vector<SegmentRef> slots_{nullptr};  // slot 0 stands for no segment
  int64_t logs_ = 1;
};

}  // namespace recperf::internal
