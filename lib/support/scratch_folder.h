// Files that must not outlive the program, even when a signal ends it.

#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>

namespace recperf {

// Removes a file or folder when destroyed, and on SIGINT, SIGTERM, SIGHUP or SIGPIPE, after which
// the program dies of that signal.
class ScopedPath {
 public:
  // After a signal, another thread calls `salvage` before any path is removed. It must not throw.
  explicit ScopedPath(std::filesystem::path path, std::function<void()> salvage = {});
  ~ScopedPath();

  ScopedPath(const ScopedPath&) = delete;
  ScopedPath& operator=(const ScopedPath&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// A new folder in `parent`, which is removed with all that it holds. Making one also removes those
// whose owners died without doing so; nothing else in `parent` is touched. Throws IoError.
class ScratchFolder {
 public:
  // Who removes the folder if the program does not get to destroy it.
  enum class Cleanup {
    // As for a ScopedPath. It forks nothing, which would make a benchmark's memory copy-on-write.
    kOnSignal,
    // A process that waits until the owner and the guards of its children are gone, even after
    // SIGKILL. REQUIRES: the owner has one thread, and destroys each later Child before the folder.
    kJanitor,
  };

  explicit ScratchFolder(const std::filesystem::path& parent, Cleanup cleanup = Cleanup::kOnSignal);
  ~ScratchFolder();

  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  void StartJanitor();

  std::filesystem::path path_;
  std::optional<ScopedPath> watched_;
  int lock_ = -1;
  pid_t janitor_ = -1;
  int lifeline_ = -1;
};

}  // namespace recperf
