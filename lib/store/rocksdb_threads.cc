#include "lib/store/rocksdb_threads.h"

#include <rocksdb/threadpool.h>

#include <array>
#include <mutex>
#include <string>

namespace recperf::internal {
namespace {

class OwnThreads : public rocksdb::EnvWrapper {
 public:
  explicit OwnThreads(rocksdb::Env& files) : EnvWrapper(&files) {
    // Otherwise every file would be used through two adapters.
    file_system_ = files.GetFileSystem();
    system_clock_ = files.GetSystemClock();
    for (auto& pool : pools_) pool.reset(rocksdb::NewThreadPool(0));
  }

  ~OwnThreads() override {
    for (const auto& pool : pools_) pool->JoinAllThreads();
  }

  void Schedule(void (*job)(void*), void* argument, Priority priority, void* /*tag*/,
                void (* /*cancel*/)(void*)) override {
    pools_[priority]->SubmitJob([job, argument] { job(argument); });
  }
  // A closing database waits for its jobs instead, which then return at once.
  int UnSchedule(void* /*tag*/, Priority /*priority*/) override { return 0; }

  void IncBackgroundThreadsIfNeeded(int count, Priority priority) override {
    const std::scoped_lock lock(growing_);
    if (count > GetBackgroundThreads(priority)) SetBackgroundThreads(count, priority);
  }
  void SetBackgroundThreads(int count, Priority priority) override {
    pools_[priority]->SetBackgroundThreads(count);
  }
  int GetBackgroundThreads(Priority priority) override {
    return pools_[priority]->GetBackgroundThreads();
  }
  unsigned GetThreadPoolQueueLen(Priority priority) const override {
    return pools_[priority]->GetQueueLen();
  }
  int ReserveThreads(int count, Priority priority) override {
    return pools_[priority]->ReserveThreads(count);
  }
  int ReleaseThreads(int count, Priority priority) override {
    return pools_[priority]->ReleaseThreads(count);
  }

  rocksdb::Status LockFile(const std::string& /*path*/, rocksdb::FileLock** lock) override {
    *lock = nullptr;
    return {};
  }

 private:
  std::mutex growing_;
  std::array<std::unique_ptr<rocksdb::ThreadPool>, Priority::TOTAL> pools_;
};

}  // namespace

std::unique_ptr<rocksdb::Env> WithOwnThreads(rocksdb::Env& files) {
  return std::make_unique<OwnThreads>(files);
}

}  // namespace recperf::internal
