// A training loop gathers messages of the same sizes again and again. Once a group's calls repeat,
// all its processes expect the same next one, and send their messages together with their headers.
// Needs no libtorch.

#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "lib/gather/distributed/header.h"

namespace recperf::internal {

// What a call sends. Nothing for one that failed, or whose messages cannot travel with headers.
struct Sending {
  int64_t root = 0;
  std::vector<int64_t> bytes;  // from each rank

  bool operator==(const Sending&) const = default;
};

class Forecast {
 public:
  // For Header::history. Never 0, which is what a version without forecasts sends.
  uint64_t Fingerprint() const;

  // Null if the calls do not repeat, or the next sends nothing.
  const Sending* Next() const;

  // Notes a call. If its headers show that the processes remember different calls, all start anew.
  void Add(std::span<const Header> headers, Sending sending);

 private:
  std::deque<Sending> calls_;
};

}  // namespace recperf::internal
