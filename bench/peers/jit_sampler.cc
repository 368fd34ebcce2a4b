// Tells how much of a thread's time goes to machine code that was generated at run time, as
// FBGEMM's vector kernels are. A timer interrupts the thread and notes where it is. jit_share.py is
// the caller.

#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <span>

namespace {

constexpr timespec kPeriod{.tv_nsec = 200'000};

std::array<uintptr_t, 1 << 14> addresses;
std::atomic<size_t> count;
timer_t timer;

void Note(int /*signal*/, siginfo_t* /*info*/, void* context) {
  if (count == addresses.size()) return;
  addresses[count++] = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
}

// Generated code belongs to no loaded file.
bool IsGenerated(uintptr_t address) {
  Dl_info file;
  return dladdr(reinterpret_cast<void*>(address), &file) == 0;  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

// Samples the calling thread. Returns false, with errno set, if the system refuses.
extern "C" bool StartSampling() {
  count = 0;
  // The handler stays for good, since a signal may still be on its way when the timer goes.
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = Note;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMIN;
  event._sigev_un._tid = gettid();
  const itimerspec repeating{kPeriod, kPeriod};
  return sigaction(SIGRTMIN, &action, nullptr) == 0 &&
         timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
         timer_settime(timer, 0, &repeating, nullptr) == 0;
}

extern "C" size_t SampleCount() { return count; }

// Returns how many of the samples were in generated code.
extern "C" size_t StopSampling() {
  timer_delete(timer);
  return std::ranges::count_if(std::span(addresses).first(count), IsGenerated);
}
