#include "lib/core/interrupt.h"

#include <atomic>
#include <csignal>
#include <mutex>
#include <string>

#include "lib/core/error.h"

namespace recperf::internal {
namespace {

std::atomic<int> signals;
std::mutex mutex;
int listeners = 0;
struct sigaction programs_action;

void NoteAndPassOn(int number, siginfo_t* info, void* context) {
  ++signals;
  if ((programs_action.sa_flags & SA_SIGINFO) != 0) {
    programs_action.sa_sigaction(number, info, context);
  } else {
    programs_action.sa_handler(number);
  }
}

struct sigaction CurrentAction() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  return action;
}

}  // namespace

Interruptible::Interruptible() : signals_before_(signals) {
  const std::scoped_lock lock(mutex);
  ++listeners;
  struct sigaction action = CurrentAction();
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
      action.sa_sigaction == NoteAndPassOn) {
    return;
  }
  programs_action = action;
  action.sa_sigaction = NoteAndPassOn;
  action.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &action, nullptr);
}

Interruptible::~Interruptible() {
  const std::scoped_lock lock(mutex);
  // The program may have set another handler meanwhile.
  if (--listeners == 0 && CurrentAction().sa_sigaction == NoteAndPassOn) {
    sigaction(SIGINT, &programs_action, nullptr);
  }
}

bool Interruptible::interrupted() const { return signals != signals_before_; }

void Interruptible::Check(std::string_view activity) const {
  if (interrupted()) throw IoError("interrupted while " + std::string(activity));
}

}  // namespace recperf::internal
