// Preloaded into ab, so that its budgets and time-outs do not depend on the machine's speed or
// load.
//
// Each answer that ab waits for takes one simulated millisecond. A wait times out only when every
// process below ab is asleep, so that no answer can come.

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>

namespace {

namespace fs = std::filesystem;
using Status = std::map<std::string, std::string>;

// ab's children inherit the library, and its guards even its name.
const pid_t kAb = std::string(program_invocation_short_name) == "ab" ? getpid() : 0;
int64_t now_ms = 1000;

// The first word of each field of /proc/PID/status.
Status StatusOf(const fs::path& task) {
  Status status;
  std::ifstream lines(task / "status");
  for (std::string key, rest; lines >> key && std::getline(lines, rest);) {
    rest.erase(0, rest.find_first_not_of(" \t"));
    status[key] = rest.substr(0, rest.find(' '));
  }
  return status;
}

// How often each thread below ab has been switched out, or nothing if one is awake.
std::optional<std::string> SleepersBelow() {
  std::map<std::string, std::string> parents;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", error)) {
    const std::string pid = entry.path().filename();
    if (std::isdigit(pid[0]) != 0) parents[pid] = StatusOf(entry.path())["PPid:"];
  }
  const std::string ab = std::to_string(kAb);
  std::string switches;
  for (const auto& [pid, parent] : parents) {
    std::string above = parent;
    while (above != ab && parents.contains(above)) above = parents[above];
    if (above != ab) continue;
    for (fs::directory_iterator task("/proc/" + pid + "/task", error), end; task != end;
         task.increment(error)) {
      Status status = StatusOf(task->path());
      if (status["State:"] != "S" && status["State:"] != "T" && status["State:"] != "Z")
        return std::nullopt;
      switches += status["Pid:"] + ":" + status["voluntary_ctxt_switches:"] + " ";
    }
  }
  return switches;
}

int RealPoll(pollfd* polled, nfds_t count, int ms) {
  const timespec limit{ms / 1000, ms % 1000 * 1'000'000L};
  return ppoll(polled, count, ms < 0 ? nullptr : &limit, nullptr);
}

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (clock != CLOCK_MONOTONIC || getpid() != kAb) {
    return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  }
  *time = {now_ms / 1000, now_ms % 1000 * 1'000'000};
  return 0;
}

extern "C" int poll(pollfd* polled, nfds_t count, int ms) {
  if (ms <= 0 || getpid() != kAb) return RealPoll(polled, count, ms);
  // If two looks agree, there was a moment between them when all slept at once.
  std::optional<std::string> before;
  for (bool stuck = false;;) {
    if (const int ready = RealPoll(polled, count, 2); ready != 0 || stuck) {
      now_ms += ready != 0 ? 1 : ms;
      return ready;
    }
    const std::optional<std::string> sleepers = SleepersBelow();
    stuck = sleepers && sleepers == before;
    before = sleepers;
  }
}
