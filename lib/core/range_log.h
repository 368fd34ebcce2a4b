// Records the ranges of nvtx.h on all threads, with no profiler. Thread-safe.
//
// Only ranges that are first used while RECPERF_RECORD_RANGES is in the environment can be
// recorded. The others stay as cheap as ever.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace recperf::internal {

inline constexpr char kRecordRangesVariable[] = "RECPERF_RECORD_RANGES";

struct RangeEvent {
  const char* name;
  const char* thread_name;
  int64_t thread;
  int64_t start_ns;  // on CLOCK_MONOTONIC
  int64_t end_ns;
  std::optional<int64_t> payload;
};

void StartRecordingRanges();
// The ranges that have begun and ended since then, by thread and start, outer ones first. It keeps
// at most four million. Their texts live as long as the program.
std::vector<RangeEvent> StopRecordingRanges();

// The rest is for nvtx.cc.

// A lasting copy of `name`, or null if ranges cannot be recorded.
const char* RecordableName(const char* name);
// The time, or 0 if nothing is being recorded.
int64_t BeginRecordedRange();
void EndRecordedRange(const char* name, int64_t start_ns, std::optional<int64_t> payload);

}  // namespace recperf::internal

// For recperf.bench, which calls them through ctypes. The text has a line for each range: thread,
// start, end, payload, thread name and name, with tabs between them. It lasts until the next call.
extern "C" void RecperfStartRanges();
extern "C" const char* RecperfStopRanges();
