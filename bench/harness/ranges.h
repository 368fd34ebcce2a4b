// What the harness makes of recorded ranges: self times for `ab`, and a trace for Perfetto.

#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "bench/harness/pairing.h"
#include "lib/core/range_log.h"

namespace recperf::bench {

// By name, on all threads: the seconds outside the range's children. The harness's own ranges are
// left out, and so is what began before the first slice. REQUIRES: ordered as StopRecordingRanges
// does.
std::map<std::string, double> SelfSeconds(std::span<const internal::RangeEvent> events);

// A file in the JSON of Chrome's tracing. Each benchmark is a process in it.
class PerfettoTrace {
 public:
  // REQUIRES: no range has been used yet. Throws InputError if `path` cannot be written.
  explicit PerfettoTrace(std::filesystem::path path);

  // Runs and records some rounds of their own. The caller should forget their times.
  void Record(const std::string& benchmark, Pairing& pairing);

  void Write() const;

 private:
  const std::filesystem::path path_;
  std::string events_;
  int64_t benchmarks_ = 0;
  int64_t origin_ns_ = 0;
};

}  // namespace recperf::bench
