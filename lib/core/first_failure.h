// Keeps an object out of use once a change to it has stopped half way. Thread-safe.

#pragma once

#include <atomic>
#include <exception>
#include <mutex>

#include "lib/core/error.h"

namespace recperf::internal {

class FirstFailure {
 public:
  // `owner` is for messages, such as "the store".
  explicit FirstFailure(const char* owner) : owner_(owner) {}

  bool happened() const { return happened_.load(std::memory_order_acquire); }

  // If it has, throws an error with the first cause: an IoError if that was one.
  void Check() const {
    if (happened()) Refuse();
  }

  // Checks, and returns change(). Whatever that throws is passed on and, unless it is an
  // InputError, remembered. REQUIRES: `change` throws InputError only before it changes anything.
  template <class Change>
  auto Guard(const Change& change) {
    Check();
    try {
      return change();
    } catch (const InputError&) {
      throw;
    } catch (...) {
      Remember(std::current_exception());
      throw;
    }
  }

 private:
  // Allocates nothing, because the cause may be a lack of memory.
  void Remember(std::exception_ptr cause);
  [[noreturn]] void Refuse() const;

  const char* const owner_;
  std::mutex mutex_;
  std::exception_ptr cause_;
  std::atomic<bool> happened_ = false;
};

}  // namespace recperf::internal
