// Waiting with a deadline, in a way that Ctrl-C can end.

#pragma once

#include <chrono>
#include <span>

namespace recperf::process {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline Deadline After(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Not a std::exception, so that it unwinds all the way to main.
struct Interrupted {
  int signal = 0;
};

// From now on SIGINT, SIGTERM and SIGHUP make WaitReadable throw Interrupted.
void CatchInterrupts();

// Returns the index of the first descriptor that is readable or closed, or -1 at the deadline.
// Negative descriptors are ignored.
int WaitReadable(std::span<const int> descriptors, Deadline deadline);

}  // namespace recperf::process
