// Files and folders. Failures of the system throw IoError, with the path and the reason.

#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lib/core/error.h"

namespace recperf::internal {

// Memory, offsets and sizes that are multiples of this suit direct I/O on every disk.
inline constexpr int64_t kPageBytes = 4096;
// The least that a disk transfers.
inline constexpr int64_t kSectorBytes = 512;

[[noreturn]] void FailWithErrno(std::string_view action, const std::filesystem::path& path,
                                int error = errno);

// Runs `work`, and turns the errors of std::filesystem into IoError.
template <class Work>
auto WithIoErrors(const Work& work) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    throw IoError(error.what());
  }
}

// An open file or folder. Threads may share the const methods.
class File {
 public:
  // `flags` are those of open(2).
  File(std::filesystem::path path, int flags);
  // Nothing if there is no such file. Throws InputError if it is not a regular file.
  static std::optional<File> OpenToRead(const std::filesystem::path& path);
  // An empty one in the folder for temporary files, which is gone once it is closed.
  static File Temporary();

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }
  int64_t size() const;
  // False once the file has been removed or replaced.
  bool HasItsPath() const;

  // Returns the number of bytes read, which is short only at the end of the file.
  int64_t ReadAt(std::span<std::byte> bytes, int64_t offset) const;
  // Throws if the file ends first.
  void ReadExactly(std::span<std::byte> bytes, int64_t offset) const;
  void WriteAt(std::span<const std::byte> bytes, int64_t offset) const;
  // Writes after the last Append, to a pipe too.
  void Append(std::span<const std::byte> bytes);
  void Resize(int64_t bytes) const;
  // On a folder, this makes its entries durable.
  void Sync() const;
  // NFS reports a full disk or quota only here, which the destructor cannot pass on.
  void Close();

  enum class Lock { kExclusive, kShared };
  // Takes a lock, which ends with this object or its process. A forked child has no part in it, and
  // cannot use this object. Returns 0, or the errno: EWOULDBLOCK if the lock is taken, and another
  // where the file system has no locks.
  int TryLock(Lock lock = Lock::kExclusive);

 private:
  File(int descriptor, std::filesystem::path path, int flags);

  std::filesystem::path path_;
  int flags_;
  int descriptor_;
  int64_t unflushed_ = 0;
  bool locked_ = false;  // or has tried to
};

std::string ReadWholeFile(const std::filesystem::path& path);
// Nothing if there is no such file. Throws InputError if it has more than `limit` bytes.
std::optional<std::string> ReadFileIfAny(const std::filesystem::path& path, int64_t limit);

enum class Durability { kVisible, kOnDisk };

// Never writes through a symbolic link.
void WriteWholeFile(const std::filesystem::path& path, std::string_view bytes,
                    Durability durability = Durability::kVisible);

// Gives a finished `draft` the name `path` in one step: readers see the old file or the new.
void PublishFile(const std::filesystem::path& draft, const std::filesystem::path& path,
                 Durability durability);

// Writes `draft` and publishes it. A failure leaves no draft behind.
void ReplaceFile(const std::filesystem::path& path, const std::filesystem::path& draft,
                 std::string_view bytes, Durability durability);

// Of a file or a folder.
void Sync(const std::filesystem::path& path);

// With its parents, durably.
void CreateFolders(const std::filesystem::path& folder);

// Gives a file that never changes a second name, or copies it where there are no hard links.
void LinkOrCopy(const std::filesystem::path& from, const std::filesystem::path& to);

// True if the file is gone afterwards. Never removes a folder.
bool RemoveFile(const std::filesystem::path& path);

}  // namespace recperf::internal
