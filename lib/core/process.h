// What fork() does to an object. The child gets its memory, but none of its threads, and shares its
// open files with the parent. Data loaders fork in the middle of training.

#pragma once

#include <atomic>
#include <mutex>

namespace recperf::internal {

// How many forks lie between this process and the one that loaded the library.
int ForkDepth();

// The process that made an object.
class Origin {
 public:
  bool inherited() const { return depth_ != ForkDepth(); }

 private:
  int depth_ = ForkDepth();
};

// A recursive mutex that a forked child never waits for in vain.
class ForkSafeMutex {
 public:
  // False if a thread of the parent held it at the fork. What it guards may then be half changed.
  bool LockUnlessAbandoned();
  // Throws InputError instead.
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::recursive_timed_mutex mutex_;
  std::atomic<int> holder_depth_ = ForkDepth();
};

}  // namespace recperf::internal
