#include "lib/cache/worker.h"

#include <utility>

#include "lib/core/nvtx.h"

namespace recperf::internal {

Worker::Worker(const char* name)
    : thread_([this, name](const std::stop_token& stop) {
        NameThisThread(name);
        try {
          Run(stop);
        } catch (...) {
          Fail(std::current_exception());
        }
      }) {}

void Worker::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, stop, [this] { return !jobs_.empty(); });
    if (stop.stop_requested() || failure_) return;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    ++done_;
    changed_.notify_all();
  }
}

int64_t Worker::Post(std::function<void()> job) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) jobs_.push_back(std::move(job));
  changed_.notify_all();
  return ++posted_;
}

void Worker::WaitFor(int64_t job) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return done_ >= job || failure_; });
  if (failure_) std::rethrow_exception(failure_);
}

void Worker::WaitForAll() {
  std::unique_lock lock(mutex_);
  const int64_t last = posted_;
  lock.unlock();
  WaitFor(last);
}

void Worker::RunHere(const std::function<void()>& job) {
  WaitForAll();
  try {
    job();
  } catch (...) {
    Fail(std::current_exception());
    throw;
  }
}

void Worker::Fail(std::exception_ptr failure) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
  changed_.notify_all();
}

}  // namespace recperf::internal
