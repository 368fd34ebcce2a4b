#include "lib/store/io_pool.h"

#include <rocksdb/threadpool.h>

#include <future>
#include <utility>
#include <vector>

#include "lib/core/nvtx.h"

namespace recperf::internal {

IoPool::IoPool(int threads) : pool_(rocksdb::NewThreadPool(threads)) {}

IoPool::~IoPool() { pool_->JoinAllThreads(); }

void IoPool::Run(size_t count, const std::function<void(size_t)>& task) {
  if (count == 1) return task(0);
  // Jobs refer to `task`, so nothing may leave before they end, a failure to start one included.
  struct Results : std::vector<std::future<void>> {
    ~Results() {
      for (const std::future<void>& result : *this) {
        if (result.valid()) result.wait();
      }
    }
  } results;
  results.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const auto job = std::make_shared<std::packaged_task<void()>>([&task, i] {
      thread_local bool named = false;
      if (!std::exchange(named, true)) NameThisThread("recperf-io");
      RECPERF_RANGE("store/io");
      task(i);
    });
    results.push_back(job->get_future());
    pool_->SubmitJob([job] { (*job)(); });
  }
  for (std::future<void>& result : results) result.get();
}

}  // namespace recperf::internal
