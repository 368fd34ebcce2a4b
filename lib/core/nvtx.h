// NVTX ranges in the domain "recperf", which torch.profiler sees too. With no profiler attached a
// range costs a few branches.
//
//   void Lookup() {
//     RECPERF_RANGE("tbe/lookup", num_rows);  // the payload is optional
//     ...
//   }

#pragma once

#include <cstdint>

namespace recperf {

namespace internal {

// A profiler that does not listen to NVTX.
struct RangeObserver {
  // What it calls the range, for the life of the program. Null if it does not want it.
  const char* (*label)(const char* name);
  // Null while it is not recording. `end` gets any other result.
  void* (*begin)(const char* label);
  void (*end)(void* begun);
};

// REQUIRES: called before the first range, and `observer` is never destroyed.
void ObserveRanges(const RangeObserver* observer);

}  // namespace internal

// A name registered with the profiler. Registering is slow, so keep one per call site.
class RangeName {
 public:
  explicit RangeName(const char* name);

 private:
  friend class ScopedRange;
  void* handle_;
  const char* observed_;  // the observer's label, if any
  const char* recorded_;  // the name, if range_log.h may record it
  bool watched_;          // by any of them
};

// A range that lasts for this object's life. REQUIRES: destroyed by the thread that made it.
class ScopedRange {
 public:
  explicit ScopedRange(const RangeName& name) : active_(name.watched_) {
    if (active_) open_ = Push(name, nullptr);
  }
  // `payload` is the number of bytes or rows that the range handles.
  ScopedRange(const RangeName& name, int64_t payload) : active_(name.watched_) {
    if (active_) open_ = Push(name, &payload);
  }
  ~ScopedRange() {
    if (active_) Pop(open_);
  }

  ScopedRange(const ScopedRange&) = delete;
  ScopedRange& operator=(const ScopedRange&) = delete;

 private:
  struct Open {
    bool in_nvtx;
    bool in_log;
    void* observation;
  };

  // Static, so that an inactive range can stay in registers.
  static Open Push(const RangeName& name, const int64_t* payload);
  static void Pop(Open open);

  bool active_;
  Open open_{};
};

// Names the calling thread for profilers and for the system, which keeps 15 characters.
void NameThisThread(const char* name);

}  // namespace recperf

// At most one in a scope.
#define RECPERF_RANGE(name, ...)                              \
  static const ::recperf::RangeName recperf_range_name(name); \
  const ::recperf::ScopedRange recperf_range(recperf_range_name __VA_OPT__(, ) __VA_ARGS__)
