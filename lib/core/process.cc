#include "lib/core/process.h"

#include <pthread.h>

#include <chrono>

#include "lib/core/error.h"

namespace recperf::internal {
namespace {

// Only a child changes it, while it has one thread.
int fork_depth = 0;
[[maybe_unused]] const int kCounting = pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });

}  // namespace

int ForkDepth() { return fork_depth; }

bool ForkSafeMutex::LockUnlessAbandoned() {
  // Waiting first gives a holder in this process the time to sign its name.
  while (!mutex_.try_lock() && !mutex_.try_lock_for(std::chrono::milliseconds(100))) {
    if (holder_depth_ != fork_depth) return false;
  }
  holder_depth_.store(fork_depth, std::memory_order_relaxed);
  return true;
}

void ForkSafeMutex::lock() {
  if (LockUnlessAbandoned()) return;
  throw InputError(
      "this process was forked while another thread was using the object, so its copy is unusable");
}

}  // namespace recperf::internal
