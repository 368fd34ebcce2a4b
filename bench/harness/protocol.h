// How `ab` drives a benchmark binary. Version 1.
//
// `ab` starts the binary with --benchmark_list_tests and, in RECPERF_SERVE_FD, the number of an
// inherited socket. Any other benchmark binary lists its benchmarks and exits; ours greets on the
// socket and then answers each request with one message, until the socket closes.
//
// A message is a line of tab-separated words, with backslash, tab and newline escaped as \\, \t and
// \n. The first word is its kind; the rest are key=value. Unknown keys are ignored, so adding one
// needs no new version.
//
//   greeting             recperf version= build_mode= libtorch_version= librecperf= libtorch=
//   ranges=
//                        row name=          (once for each benchmark)
//                        ready
//   open name= count=    opened threads= block= baseline= [pin=] [COUNTER=]...
//                        skipped reason=
//   pin cpu=             ok                 (holds until close)
//   run side= warm= n=   time seconds=      (`warm` untimed iterations, then n timed and drained)
//   close                ok
//
// Any request may be answered by `failed reason=`. `open` sets a benchmark up and checks it, and
// with count=1 sends its exact counters. `block` is above 0 for a benchmark with background work.
// `pin` moves only the calling thread. One with threads or a block gets it only if it sends pin=1.
//
// A program that greets with ranges=1 also takes ranges=1 in `run`, if it was started with
// RECPERF_RECORD_RANGES. `time` then has range0= self0= range1= ...: the name of each range, and
// its self time in seconds over the n iterations, for at most kMostRanges of them.

#pragma once

#include <sched.h>

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace recperf::lockstep {

inline constexpr std::string_view kProtocolVersion = "1";
inline constexpr const char* kSocketVariable = "RECPERF_SERVE_FD";
inline constexpr size_t kMostRanges = 1000;

struct Message {
  std::string kind;
  std::map<std::string, std::string, std::less<>> fields;

  Message& Set(std::string_view key, double number);
  std::string Text(std::string_view key) const;  // "" if absent.
  double Number(std::string_view key) const;     // NaN if absent or no number.
  int64_t Count(std::string_view key) const;     // 0 unless it is a positive number.
};

// Owns one end of the socket.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  int Socket() const { return socket_; }

  // Sending to a closed socket does nothing; the next Fill tells.
  void Send(const Message& message) const;
  // Blocks until more bytes come. Returns false if the socket is closed, or a line exceeds 1 MiB.
  bool Fill();
  // The next whole message that has come, if any.
  std::optional<Message> Take();

 private:
  int socket_;
  std::string received_;
};

// One of the CPUs that this thread may use, so `taskset` narrows the choice.
inline int RandomCpu(std::mt19937_64& random) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return sched_getcpu();
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus[random() % cpus.size()];
}

// Keeps the calling thread on one CPU while it lives.
class ScopedPin {
 public:
  explicit ScopedPin(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    pinned_ = sched_getaffinity(0, sizeof before_, &before_) == 0 &&
              sched_setaffinity(0, sizeof only, &only) == 0;
  }
  ~ScopedPin() {
    if (pinned_) sched_setaffinity(0, sizeof before_, &before_);
  }
  ScopedPin(const ScopedPin&) = delete;
  ScopedPin& operator=(const ScopedPin&) = delete;

  bool Pinned() const { return pinned_; }

 private:
  cpu_set_t before_;
  bool pinned_;
};

}  // namespace recperf::lockstep
