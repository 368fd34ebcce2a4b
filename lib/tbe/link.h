#pragma once

#include "lib/core/first_failure.h"
#include "lib/core/process.h"

namespace recperf {

class Tbe;

namespace internal {

// What a TBE shares with the graphs and views that may outlive it, or call it on another thread.
struct TbeLink {
  explicit TbeLink(Tbe* owner) : tbe(owner) {}

  ForkSafeMutex mutex;  // held during each call
  Tbe* tbe;             // null once it is destroyed
  const Origin origin;
  FirstFailure failure{"the TBE"};
};

}  // namespace internal
}  // namespace recperf
