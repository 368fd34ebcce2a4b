#include "tests/lib/store/kill_loop.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <random>
#include <stdexcept>
#include <thread>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::test {
namespace {

using Clock = std::chrono::steady_clock;
using Opener = std::function<std::unique_ptr<KilledWork>()>;

enum Phase { kOpening, kChecking, kWorking, kCheckpointing, kPhases };

// In memory that parent and child share.
struct Progress {
  std::atomic<int64_t> begun;      // the last checkpoint that was
  std::atomic<int64_t> completed;  // likewise
  std::atomic<int64_t> resumed_in_progress;
  std::atomic<int64_t> phases;  // that this child has entered
  std::atomic<Phase> phase;
  std::array<std::atomic<Clock::rep>, kPhases> duration;  // when each last ran to its end
};

int64_t Setting(const char* variable, int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoll(text);
}

void Live(const Opener& open, Progress& progress, bool check_only) {
  const auto run = [&](Phase phase, const auto& work) {
    const Clock::time_point start = Clock::now();
    progress.phase = phase;
    ++progress.phases;
    work();
    progress.duration[phase] = (Clock::now() - start).count();
  };
  std::unique_ptr<KilledWork> work;
  int64_t number = 0;
  run(kOpening, [&] { work = open(); });
  run(kChecking, [&] { number = work->Check(); });
  if (number != progress.completed && number != progress.begun) {
    throw std::runtime_error(StrFormat("opened checkpoint {}; {} was completed and {} begun",
                                       number, progress.completed.load(), progress.begun.load()));
  }
  if (number != progress.completed) ++progress.resumed_in_progress;
  progress.completed = number;
  progress.begun = number;
  if (check_only) return;
  for (;;) {
    run(kWorking, [&] { work->Work(++number); });
    progress.begun = number;
    run(kCheckpointing, [&] { work->Checkpoint(number); });
    progress.completed = number;
  }
}

// The child exits with 0, with 2 if `body` throws InputError, or with 1.
pid_t Start(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& error) {
    std::cerr << "the child says: " << error.what() << '\n';
    _exit(dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1);
  }
  _exit(0);
}

// The exit code, or minus the signal.
int Outcome(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

void AwaitPhases(const Progress& progress, int64_t phases, pid_t child) {
  for (siginfo_t ended{}; progress.phases < phases && ended.si_pid == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT);
  }
}

}  // namespace

void KillAtRandomMoments(int64_t kills, const Opener& open) {
  void* shared =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);
  Progress& progress = *new (shared) Progress;
  kills = Setting("RECPERF_KILLS", kills);
  std::mt19937_64 random(Setting("RECPERF_KILL_SEED", 1));
  std::array<int64_t, kPhases> killed_in{};
  for (int64_t kill = 0; kill < kills; ++kill) {
    // Aiming at a part of a phase reaches all of them, however fast the machine is. The first child
    // lives long enough to time each, and to be asked for its store by another process.
    constexpr std::array<int64_t, 6> kAims{1, 3, 4, 4, 5, 6};
    const int64_t aim = kill == 0 ? 5 : kAims[random() % kAims.size()];
    progress.phases = 0;
    const pid_t child = Start([&] { Live(open, progress, /*check_only=*/false); });
    AwaitPhases(progress, aim, child);
    if (kill == 0) {
      EXPECT_EQ(Outcome(Start([&] { open(); })), 2) << "a second process got the store";
    }
    std::this_thread::sleep_for(
        Clock::duration(random() % (progress.duration[progress.phase] + 1)));
    ::kill(child, SIGKILL);
    ASSERT_EQ(Outcome(child), -SIGKILL) << "after " << kill << " kills";
    ++killed_in[progress.phase];
  }
  EXPECT_EQ(Outcome(Start([&] { Live(open, progress, /*check_only=*/true); })), 0);
  EXPECT_GT(progress.completed, 0);
  std::cout << StrFormat(
      "{} kills: {} opening, {} checking, {} working, {} in a checkpoint, of which {} had become "
      "durable; {} checkpoints in all\n",
      kills, killed_in[kOpening], killed_in[kChecking], killed_in[kWorking],
      killed_in[kCheckpointing], progress.resumed_in_progress.load(), progress.completed.load());
  munmap(shared, sizeof(Progress));
}

}  // namespace recperf::test
