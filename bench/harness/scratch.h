// Files that must not outlive the program, even when a signal ends it.

#pragma once

#include <filesystem>
#include <functional>

namespace recperf::bench {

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

// A new folder in `parent`, removed like a ScopedPath. Making one also removes those of programs
// that were killed outright; nothing else in `parent` is touched. Throws IoError.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent);
  ~ScratchFolder();

  const std::filesystem::path& path() const { return folder_.path(); }

 private:
  ScopedPath folder_;
  int lock_;
};

}  // namespace recperf::bench
