#include "lib/core/file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include "lib/core/text.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

struct stat StatusOf(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) FailWithErrno("examine", file.path());
  return status;
}

std::string ContentsOf(const File& file) {
  std::string bytes(file.size(), '\0');
  file.ReadExactly(std::as_writable_bytes(std::span(bytes)), 0);
  return bytes;
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// A lock lasts while any process has its file open, so a forked child would keep it after its
// parent's death. In the child, these descriptors are therefore turned to another file.
class LockedDescriptors {
 public:
  static LockedDescriptors& Get() {
    static auto* const all = new LockedDescriptors;
    return *all;
  }

  void Add(int descriptor) {
    const std::scoped_lock lock(mutex_);
    descriptors_.insert(descriptor);
  }

  void Remove(int descriptor) {
    const std::scoped_lock lock(mutex_);
    descriptors_.erase(descriptor);
  }

 private:
  LockedDescriptors() {
    pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                   [] { Get().DisownInChild(); });
  }

  void DisownInChild() {
    for (const int descriptor : descriptors_) {
      const int harmless = open("/", O_PATH | O_CLOEXEC);
      dup3(harmless, descriptor, O_CLOEXEC);
      close(harmless);
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::set<int> descriptors_;
};

}  // namespace

void FailWithErrno(std::string_view action, const fs::path& path, int error) {
  throw IoError(StrFormat("cannot {} {}: {}", action, QuotedPath(path),
                          std::generic_category().message(error)));
}

File::File(int descriptor, fs::path path, int flags)
    : path_(std::move(path)), flags_(flags), descriptor_(descriptor) {}

File::File(fs::path path, int flags) : File(-1, std::move(path), flags) {
  descriptor_ = open(path_.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor_ < 0) FailWithErrno((flags & O_CREAT) != 0 ? "create" : "open", path_);
}

std::optional<File> File::OpenToRead(const fs::path& path) {
  // Opening a named pipe would otherwise wait for ever.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  if (descriptor < 0) FailWithErrno("open", path);
  File file(descriptor, path, O_RDONLY);
  if (!S_ISREG(StatusOf(file).st_mode)) {
    throw InputError(QuotedPath(path) + " is not a regular file");
  }
  return file;
}

File File::Temporary() {
  std::string path = WithIoErrors([] { return fs::temp_directory_path() / "recperf-XXXXXX"; });
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) FailWithErrno("create", path);
  unlink(path.c_str());
  return {descriptor, path, O_RDWR};
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      flags_(other.flags_),
      descriptor_(std::exchange(other.descriptor_, -1)),
      unflushed_(other.unflushed_),
      locked_(other.locked_) {}

File::~File() {
  if (descriptor_ < 0) return;
  if (locked_) {
    // A child that is only just starting still shares the lock, so closing alone might not end it.
    flock(descriptor_, LOCK_UN);
    LockedDescriptors::Get().Remove(descriptor_);
  }
  close(descriptor_);
}

int64_t File::size() const { return StatusOf(*this).st_size; }

int64_t File::ReadAt(std::span<std::byte> bytes, int64_t offset) const {
  int64_t done = 0;
  while (done < std::ssize(bytes)) {
    const ssize_t count = pread(descriptor_, &bytes[done], bytes.size() - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailWithErrno("read", path_);
    done += count;
    // Only the end of the file splits a sector, and a direct read cannot go on from there.
    if (count == 0 || ((flags_ & O_DIRECT) != 0 && count % kSectorBytes != 0)) break;
  }
  return done;
}

void File::ReadExactly(std::span<std::byte> bytes, int64_t offset) const {
  if (ReadAt(bytes, offset) < std::ssize(bytes)) {
    throw IoError(QuotedPath(path_) + " was cut short while it was being read");
  }
}

void File::WriteAt(std::span<const std::byte> bytes, int64_t offset) const {
  for (int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailWithErrno("write", path_);
    done += count;
  }
}

void File::Append(std::span<const std::byte> bytes) {
  unflushed_ += std::ssize(bytes);
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailWithErrno("write", path_);
    bytes = bytes.subspan(count);
  }
  // The disk then works while the caller does, not only in Sync. It is a hint and may fail.
  constexpr int64_t kFlushBytes = 4 << 20;
  if (unflushed_ >= kFlushBytes) {
    sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
    unflushed_ = 0;
  }
}

void File::Resize(int64_t bytes) const {
  if (ftruncate(descriptor_, bytes) != 0) FailWithErrno("resize", path_);
}

void File::Sync() const {
  if (fsync(descriptor_) == 0) return;
  const int error = errno;
  // Some file systems have nothing to flush for a folder, and say so with EINVAL.
  if (error != EINVAL || !S_ISDIR(StatusOf(*this).st_mode)) FailWithErrno("sync", path_, error);
}

bool File::HasItsPath() const {
  const struct stat own = StatusOf(*this);
  struct stat named{};
  return stat(path_.c_str(), &named) == 0 && named.st_ino == own.st_ino;
}

void File::Close() {
  assert(!locked_);
  if (close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) FailWithErrno("write", path_);
}

int File::TryLock(Lock lock) {
  LockedDescriptors::Get().Add(descriptor_);
  locked_ = true;
  return flock(descriptor_, (lock == Lock::kShared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0 ? 0 : errno;
}

std::string ReadWholeFile(const fs::path& path) { return ContentsOf(File(path, O_RDONLY)); }

std::optional<std::string> ReadFileIfAny(const fs::path& path, int64_t limit) {
  const std::optional<File> file = File::OpenToRead(path);
  if (!file) return std::nullopt;
  if (const int64_t size = file->size(); size > limit) {
    throw InputError(StrFormat("{} has {} bytes; the limit is {}", QuotedPath(path), size, limit));
  }
  return ContentsOf(*file);
}

void WriteWholeFile(const fs::path& path, std::string_view bytes, Durability durability) {
  File file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  file.Append(std::as_bytes(std::span(bytes)));
  if (durability == Durability::kOnDisk) file.Sync();
  file.Close();
}

void PublishFile(const fs::path& draft, const fs::path& path, Durability durability) {
  if (rename(draft.c_str(), path.c_str()) != 0) FailWithErrno("replace", path);
  if (durability == Durability::kOnDisk) Sync(FolderOf(path));
}

void ReplaceFile(const fs::path& path, const fs::path& draft, std::string_view bytes,
                 Durability durability) {
  try {
    WriteWholeFile(draft, bytes, durability);
    PublishFile(draft, path, durability);
  } catch (...) {
    RemoveFile(draft);
    throw;
  }
}

void Sync(const fs::path& path) { File(path, O_RDONLY).Sync(); }

void CreateFolders(const fs::path& folder) {
  std::error_code error;
  if (fs::is_directory(folder, error)) return;
  const fs::path parent = FolderOf(folder);
  if (parent != folder) CreateFolders(parent);
  // Another process may have been quicker.
  if (mkdir(folder.c_str(), 0777) != 0) {
    const int reason = errno;
    if (!fs::is_directory(folder, error)) FailWithErrno("create the folder", folder, reason);
  }
  Sync(parent);
}

void LinkOrCopy(const fs::path& from, const fs::path& to) {
  if (link(from.c_str(), to.c_str()) == 0) return;
  if (errno != EPERM && errno != EOPNOTSUPP && errno != EXDEV && errno != ENOSYS) {
    FailWithErrno("make the link", to);
  }
  WithIoErrors([&] { fs::copy_file(from, to); });
}

bool RemoveFile(const fs::path& path) { return unlink(path.c_str()) == 0 || errno == ENOENT; }

}  // namespace recperf::internal
