#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace rocksdb {
class ThreadPool;
}  // namespace rocksdb

namespace recperf::internal {

// Threads that spend their time waiting for the disk. They are not libtorch's. Thread-safe.
class IoPool {
 public:
  explicit IoPool(int threads);
  ~IoPool();

  // Runs task(0) to task(count - 1), waits for all of them, and rethrows the first failure.
  void Run(size_t count, const std::function<void(size_t)>& task);

 private:
  std::unique_ptr<rocksdb::ThreadPool> pool_;
};

}  // namespace recperf::internal
