#include "lib/support/process/wait.h"

#include <poll.h>

#include <algorithm>
#include <csignal>
#include <vector>

namespace recperf::process {
namespace {

// A signal that comes just before poll starts is noticed after at most this long.
constexpr int64_t kLongestPollMs = 200;

volatile std::sig_atomic_t caught = 0;

}  // namespace

void CatchInterrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup the signal is ignored, and should stay so.
    if (std::signal(number, [](int got) { caught = got; }) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

int WaitReadable(std::span<const int> descriptors, Deadline deadline) {
  std::vector<pollfd> polled;
  for (const int descriptor : descriptors) polled.push_back({descriptor, POLLIN, 0});
  while (true) {
    if (caught != 0) throw Interrupted{caught};
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const auto wait = static_cast<int>(std::clamp<int64_t>(left, 0, kLongestPollMs));
    if (poll(polled.data(), polled.size(), wait) > 0) {
      const auto ready = std::ranges::find_if(polled, [](pollfd p) { return p.revents != 0; });
      return static_cast<int>(ready - polled.begin());
    }
    if (left <= 0) return -1;
  }
}

}  // namespace recperf::process
