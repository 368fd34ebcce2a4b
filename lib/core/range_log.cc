#include "lib/core/range_log.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>

#include "lib/core/text.h"

namespace recperf::internal {
namespace {

constexpr size_t kMostEvents = 4'000'000;

struct Log {
  std::atomic<int64_t> since_ns = 0;  // 0 while it does not record
  std::mutex mutex;
  std::deque<RangeEvent> events;  // a vector's growth would be charged to one range
  std::set<std::string> texts;

  // REQUIRES: the mutex.
  const char* Lasting(const char* text) { return texts.emplace(text).first->c_str(); }
};

// Never destroyed, as other threads may end ranges while the program exits.
Log& TheLog() {
  static auto* const kLog = new Log;
  return *kLog;
}

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void StartRecordingRanges() { TheLog().since_ns = Now(); }

std::vector<RangeEvent> StopRecordingRanges() {
  Log& log = TheLog();
  const std::scoped_lock lock(log.mutex);
  log.since_ns = 0;
  // Of two ranges with the same times, the outer one has ended later.
  std::vector<RangeEvent> events(log.events.rbegin(), log.events.rend());
  log.events.clear();
  std::ranges::stable_sort(events, {}, [](const RangeEvent& event) {
    return std::tuple(event.thread, event.start_ns, -event.end_ns);
  });
  return events;
}

const char* RecordableName(const char* name) {
  if (std::getenv(kRecordRangesVariable) == nullptr) return nullptr;
  const std::scoped_lock lock(TheLog().mutex);
  return TheLog().Lasting(name);
}

int64_t BeginRecordedRange() {
  return TheLog().since_ns.load(std::memory_order_relaxed) == 0 ? 0 : Now();
}

void EndRecordedRange(const char* name, int64_t start_ns, std::optional<int64_t> payload) {
  const int64_t end_ns = Now();
  Log& log = TheLog();
  const std::scoped_lock lock(log.mutex);
  const int64_t since_ns = log.since_ns;
  if (since_ns == 0 || start_ns < since_ns || log.events.size() == kMostEvents) return;
  thread_local const std::pair<int64_t, const char*> kThread = [&log] {
    std::array<char, 16> text{};
    pthread_getname_np(pthread_self(), text.data(), text.size());
    return std::pair(int64_t{gettid()}, log.Lasting(text.data()));
  }();
  log.events.push_back({name, kThread.second, kThread.first, start_ns, end_ns, payload});
}

}  // namespace recperf::internal

void RecperfStartRanges() { recperf::internal::StartRecordingRanges(); }

const char* RecperfStopRanges() {
  static std::string text;
  text.clear();
  for (const recperf::internal::RangeEvent& event : recperf::internal::StopRecordingRanges()) {
    text +=
        recperf::StrFormat("{}\t{}\t{}\t{}\t{}\t{}\n", event.thread, event.start_ns, event.end_ns,
                           event.payload ? std::to_string(*event.payload) : "",
                           recperf::Printable(event.thread_name), recperf::Printable(event.name));
  }
  return text.c_str();
}
