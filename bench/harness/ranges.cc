#include "bench/harness/ranges.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/user_files.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;
using internal::RangeEvent;

bool IsSlice(const RangeEvent& event) {
  const std::string_view name = event.name;
  return name == "ours" || name == "baseline" || name == "ceiling";
}

std::string JsonText(const std::string& text) { return nlohmann::json(ValidUtf8(text)).dump(); }

}  // namespace

std::map<std::string, double> SelfSeconds(std::span<const RangeEvent> events) {
  const auto slice = std::ranges::find_if(events, IsSlice);
  std::map<std::string, double> self;
  std::vector<const RangeEvent*> open;
  for (const RangeEvent& event : events) {
    if (slice != events.end() && event.start_ns < slice->start_ns) continue;
    while (!open.empty() &&
           (open.back()->thread != event.thread || open.back()->end_ns < event.end_ns))
      open.pop_back();
    const double seconds = 1e-9 * static_cast<double>(event.end_ns - event.start_ns);
    self[event.name] += seconds;
    if (!open.empty()) self[open.back()->name] -= seconds;
    open.push_back(&event);
  }
  for (const char* own : {"ours", "baseline", "ceiling", "timed", "gpu/sample", "gpu/flush_l2"})
    self.erase(own);
  return self;
}

PerfettoTrace::PerfettoTrace(fs::path path) : path_(std::move(path)) {
  if (!IsStream(path_) && (fs::is_directory(path_) ||
                           access(fs::weakly_canonical(path_).parent_path().c_str(), W_OK) != 0)) {
    throw InputError(StrFormat("--perfetto-out cannot write {}", QuotedPath(path_)));
  }
  setenv(internal::kRecordRangesVariable, "1", /*replace=*/1);
}

void PerfettoTrace::Record(const std::string& benchmark, Pairing& pairing) {
  // More would only make the file large: a millisecond of tiny ops has thousands of ranges.
  constexpr int kMostRounds = 8;
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  internal::StartRecordingRanges();
  for (int round = 0; round < kMostRounds && std::chrono::steady_clock::now() < end; ++round) {
    for (const Side side : pairing.StartRound()) pairing.Run(side, pairing.slice(side));
  }
  const std::vector<RangeEvent> events = internal::StopRecordingRanges();
  if (origin_ns_ == 0 && !events.empty())
    origin_ns_ = std::ranges::min(events, {}, &RangeEvent::start_ns).start_ns;

  const auto add = [this, process = ++benchmarks_](int64_t thread, const std::string& fields) {
    events_ += StrFormat(R"({}{{"pid":{},"tid":{},{}}})", events_.empty() ? "" : ",\n", process,
                         thread, fields);
  };
  const auto name = [](const char* what, const std::string& text) {
    return StrFormat(R"("ph":"M","name":"{}_name","args":{{"name":{}}})", what, JsonText(text));
  };
  add(0, name("process", benchmark));
  const auto microseconds = [](int64_t ns) { return StrFormat("{}.{:03}", ns / 1000, ns % 1000); };
  int64_t thread = 0;
  for (const RangeEvent& event : events) {
    if (std::exchange(thread, event.thread) != event.thread)
      add(thread, name("thread", event.thread_name));
    add(thread,
        StrFormat(R"("ph":"X","name":{},"ts":{},"dur":{}{})", JsonText(event.name),
                  microseconds(event.start_ns - origin_ns_),
                  microseconds(event.end_ns - event.start_ns),
                  event.payload ? StrFormat(R"(,"args":{{"payload":{}}})", *event.payload) : ""));
  }
}

void PerfettoTrace::Write() const {
  WriteFile(path_, StrFormat("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", events_));
}

}  // namespace recperf::bench
