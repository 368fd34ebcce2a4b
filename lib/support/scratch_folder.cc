#include "lib/support/scratch_folder.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <mutex>
#include <thread>

#include "lib/core/file.h"

namespace recperf {
namespace {

namespace fs = std::filesystem;

constexpr char kPrefix[] = "recperf-scratch-";
// Marks a folder as ours. Its owner holds a lock on it for as long as it lives.
constexpr char kOwnerFile[] = ".recperf-owner";

sem_t signalled;
std::atomic<int> received_signal;

// Bazel leaves folders read-only, and links that lead outside.
void RemoveTree(const fs::path& path) {
  std::error_code ignored;
  std::error_code error;
  for (fs::recursive_directory_iterator at(path, error), end; !error && at != end;
       at.increment(error)) {
    if (!fs::is_directory(at->symlink_status(ignored))) continue;
    fs::permissions(at->path(), fs::perms::owner_all, fs::perm_options::add, ignored);
  }
  fs::remove_all(path, ignored);
}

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
    RemoveTree(path);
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
    // First, since a benchmark that loses its files fails.
    for (const auto& [path, salvage] : paths_) {
      if (salvage) salvage();
    }
    for (const auto& [path, salvage] : paths_) {
      // Other threads are still writing. Under another name, they can add no more files.
      fs::path doomed = path;
      doomed += "-removing";
      std::error_code error;
      fs::rename(path, doomed, error);
      if (!error) RemoveTree(doomed);
      RemoveTree(path);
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
      RemoveTree(entry.path());
    }
    close(owner);
  }
}

fs::path MakeFolder(const fs::path& parent) {
  RemoveAbandoned(parent);
  std::string path = parent / (std::string(kPrefix) + "XXXXXX");
  if (mkdtemp(path.data()) == nullptr) internal::FailWithErrno("create a folder in", parent);
  return path;
}

}  // namespace

ScopedPath::ScopedPath(fs::path path, std::function<void()> salvage) : path_(std::move(path)) {
  Cleaner::Instance().Watch(path_, std::move(salvage));
}

ScopedPath::~ScopedPath() { Cleaner::Instance().Remove(path_); }

ScratchFolder::ScratchFolder(const fs::path& parent, Cleanup cleanup) {
  switch (cleanup) {
    case Cleanup::kOnSignal:
      Cleaner::Instance();  // so that no signal ends the program between the next two lines
      path_ = MakeFolder(parent);
      watched_.emplace(path_);
      break;
    case Cleanup::kJanitor:
      path_ = MakeFolder(fs::absolute(parent));
      StartJanitor();
      break;
  }
  lock_ = open((path_ / kOwnerFile).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  // Where locks do not work the file stays empty, and the folder is never taken for abandoned.
  if (lock_ >= 0 && flock(lock_, LOCK_EX) == 0) dprintf(lock_, "%d\n", getpid());
}

void ScratchFolder::StartJanitor() {
  std::array<int, 2> lifeline{};
  if (pipe2(lifeline.data(), O_CLOEXEC) != 0) {
    const int error = errno;
    RemoveTree(path_);
    internal::FailWithErrno("watch", path_, error);
  }
  janitor_ = fork();
  if (janitor_ == 0) {
    setsid();
    prctl(PR_SET_NAME, "recperf-janitor");
    close(lifeline[1]);
    char unused = 0;
    if (TEMP_FAILURE_RETRY(read(lifeline[0], &unused, 1)) == 0) RemoveTree(path_);
    _exit(0);
  }
  close(lifeline[0]);
  lifeline_ = lifeline[1];
}

ScratchFolder::~ScratchFolder() {
  close(lock_);
  if (watched_) return;
  close(lifeline_);
  if (janitor_ > 0) TEMP_FAILURE_RETRY(waitpid(janitor_, nullptr, 0));
  RemoveTree(path_);
}

}  // namespace recperf
