#include "bench/harness/scratch.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <format>
#include <map>
#include <mutex>
#include <thread>

#include "lib/core/error.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

constexpr char kPrefix[] = "recperf-scratch-";
// Marks a folder as ours. Its owner holds a lock on it for as long as it lives.
constexpr char kOwnerFile[] = ".recperf-owner";

sem_t signalled;
std::atomic<int> received_signal;

// A signal handler may do next to nothing, so a thread waits to do the removing.
class Cleaner {
 public:
  static Cleaner& Instance() {
    static auto* const kInstance = new Cleaner;
    return *kInstance;
  }

  void Watch(const fs::path& path, std::function<void()> salvage) {
    const std::scoped_lock lock(mutex_);
    paths_[path] = std::move(salvage);
  }

  void Remove(const fs::path& path) {
    const std::scoped_lock lock(mutex_);
    std::error_code ignored;
    fs::remove_all(path, ignored);
    paths_.erase(path);
  }

 private:
  Cleaner() {
    sem_init(&signalled, 0, 0);
    std::thread(&Cleaner::AwaitSignal, this).detach();
    struct sigaction action{};
    action.sa_flags = SA_RESTART;
    action.sa_handler = [](int number) {
      received_signal = number;
      sem_post(&signalled);
    };
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
      struct sigaction before{};
      sigaction(number, nullptr, &before);
      if (before.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);  // respects nohup
    }
  }

  void AwaitSignal() {
    while (sem_wait(&signalled) != 0) continue;
    mutex_.lock();  // for good: no new path may appear
    // First, since a row that loses its files fails.
    for (const auto& [path, salvage] : paths_) {
      if (salvage) salvage();
    }
    for (const auto& [path, salvage] : paths_) {
      // Other threads are still writing. Under another name, they can add no more files.
      fs::path doomed = path;
      doomed += "-removing";
      std::error_code error;
      fs::rename(path, doomed, error);
      fs::remove_all(error ? path : doomed, error);
      fs::remove_all(path, error);
    }
    std::signal(received_signal, SIG_DFL);
    kill(getpid(), received_signal);
  }

  std::mutex mutex_;
  std::map<fs::path, std::function<void()>> paths_;
};

void RemoveAbandoned(const fs::path& parent) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, error)) {
    if (!entry.path().filename().string().starts_with(kPrefix) || entry.is_symlink(error)) continue;
    const int owner = open((entry.path() / kOwnerFile).c_str(), O_RDWR | O_CLOEXEC);
    if (owner < 0) continue;
    // The file is empty until its owner has the lock.
    if (lseek(owner, 0, SEEK_END) > 0 && flock(owner, LOCK_EX | LOCK_NB) == 0) {
      fs::remove_all(entry.path(), error);
    }
    close(owner);
  }
}

fs::path MakeFolder(const fs::path& parent) {
  Cleaner::Instance();
  RemoveAbandoned(parent);
  std::string path = parent / (std::string(kPrefix) + "XXXXXX");
  if (mkdtemp(path.data()) == nullptr) {
    throw IoError(
        std::format("cannot create a folder in {}: {}", parent.string(), std::strerror(errno)));
  }
  return path;
}

}  // namespace

ScopedPath::ScopedPath(fs::path path, std::function<void()> salvage) : path_(std::move(path)) {
  Cleaner::Instance().Watch(path_, std::move(salvage));
}

ScopedPath::~ScopedPath() { Cleaner::Instance().Remove(path_); }

ScratchFolder::ScratchFolder(const fs::path& parent)
    : folder_(MakeFolder(parent)),
      lock_(open((path() / kOwnerFile).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600)) {
  // Where locks do not work the file stays empty, and the folder is never taken for abandoned.
  if (lock_ >= 0 && flock(lock_, LOCK_EX) == 0) dprintf(lock_, "%d\n", getpid());
}

ScratchFolder::~ScratchFolder() { close(lock_); }

}  // namespace recperf::bench
