#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace recperf::internal {

// A thread that runs jobs in order. Once one has thrown it runs no more, and every wait throws the
// same. Thread-safe.
class Worker {
 public:
  explicit Worker(const char* name);
  // Finishes the job at hand and drops the rest.
  ~Worker() = default;

  // Returns the job's number, from 1.
  int64_t Post(std::function<void()> job);
  void WaitFor(int64_t job);
  void WaitForAll();
  // Waits for all, and runs the job on this thread. REQUIRES: no other thread posts meanwhile.
  void RunHere(const std::function<void()>& job);

 private:
  void Fail(std::exception_ptr failure);
  void Run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> jobs_;
  int64_t posted_ = 0;
  int64_t done_ = 0;
  std::exception_ptr failure_;
  std::jthread thread_;  // last, so that it stops first
};

}  // namespace recperf::internal
