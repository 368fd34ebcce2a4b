// The thread that gives the direct store's space back. It copies the live rows of the deadest
// segment to the end of the log, and then drops that segment.
//
// Thread-safe. After a failure in the background, every call throws it.

#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "lib/core/interrupt.h"
#include "lib/store/direct/block_layout.h"
#include "lib/store/direct/log_reader.h"
#include "lib/store/direct/log_writer.h"
#include "lib/store/direct/row_map.h"

namespace recperf::internal {

class Reclaimer {
 public:
  Reclaimer(const BlockLayout& layout, RowMap& map, const LogReader& reader, LogWriter& writer);

  // For after a write. Starts work if any is due, and waits only while it is far behind.
  void KeepUp();
  // Waits until no work is due. `wait` is null if Ctrl-C must not end that.
  void Drain(const Interruptible* wait) { Finish(/*all_dead_rows=*/false, wait); }
  // Waits until no closed segment has a dead row.
  void ReclaimAll(const Interruptible* wait) { Finish(/*all_dead_rows=*/true, wait); }

  int64_t emptied_segments() const { return emptied_segments_; }

 private:
  int64_t MostDeadRows(const RowIndex& index) const;
  bool FarBehind();
  void Finish(bool all_dead_rows, const Interruptible* wait);
  void Work(const std::stop_token& stop);
  // Returns false if there was nothing to do.
  bool Step(bool all_dead_rows, const std::stop_token& stop);
  void MoveAllLiveRows(const SegmentRef& segment, const std::stop_token& stop);
  void MoveLiveRows(const SegmentRef& segment, int64_t begin, int64_t end,
                    std::vector<std::byte>& buffer);

  const BlockLayout& layout_;
  RowMap& map_;
  const LogReader& reader_;
  LogWriter& writer_;
  const double dead_per_live_row_;
  std::array<std::vector<std::byte>, 4> moving_;  // one for each thread that moves rows
  std::atomic<int64_t> emptied_segments_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t requested_ = 0;
  int64_t finished_ = 0;
  bool all_dead_rows_ = false;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace recperf::internal
