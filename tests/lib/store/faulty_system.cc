#include "tests/lib/store/faulty_system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <utility>

namespace recperf::test {
namespace {

struct State {
  std::mutex mutex;
  Faults faults;
  int64_t calls = 0;
  std::set<ino_t> synced;
};

// Never destroyed, because libraries write until the very end.
State& TheState() {
  static auto* const state = new State;
  return *state;
}

// Whether this call is to fail. If so, errno is set.
bool Fails() {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  const int64_t since_first = state.calls++ - state.faults.first_failing;
  if (since_first < 0 || since_first >= state.faults.failing) return false;
  errno = state.faults.error;
  return true;
}

bool Refuses(bool Faults::* fault, int error) {
  const std::scoped_lock lock(TheState().mutex);
  if (TheState().faults.*fault) errno = error;
  return TheState().faults.*fault;
}

template <class T>
T Current(T Faults::* fault) {
  const std::scoped_lock lock(TheState().mutex);
  return TheState().faults.*fault;
}

int RecordSync(int file) {
  struct stat status{};
  if (Fails() || fstat(file, &status) != 0) return -1;
  const std::scoped_lock lock(TheState().mutex);
  TheState().synced.insert(status.st_ino);
  return 0;
}

template <class Result, class... Arguments>
Result Real(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

ScopedFaults::ScopedFaults(Faults faults) {
  const std::scoped_lock lock(TheState().mutex);
  TheState().faults = std::move(faults);
  TheState().calls = 0;
  TheState().synced.clear();
}

ScopedFaults::~ScopedFaults() {
  const std::scoped_lock lock(TheState().mutex);
  TheState().faults = {};
}

bool ScopedFaults::any_failed() const {
  const std::scoped_lock lock(TheState().mutex);
  return TheState().calls > TheState().faults.first_failing;
}

extern "C" {

int open(const char* path, int flags, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if ((flags & O_DIRECT) != 0 && Refuses(&Faults::no_direct_io, EINVAL)) return -1;
  return (flags & O_CREAT) != 0 && Fails() ? -1 : Real<int>("open", path, flags, mode);
}

ssize_t write(int file, const void* data, size_t bytes) {
  struct stat status{};  // sanitizers write to pipes
  const bool is_file = file > STDERR_FILENO && fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  return is_file && Fails() ? -1 : Real<ssize_t>("write", file, data, bytes);
}

ssize_t pwrite(int file, const void* data, size_t bytes, off_t offset) {
  return Fails() ? -1 : Real<ssize_t>("pwrite", file, data, bytes, offset);
}

ssize_t pread(int file, void* data, size_t bytes, off_t offset) {
  return Refuses(&Faults::reads_fail, EIO) ? -1 : Real<ssize_t>("pread", file, data, bytes, offset);
}

int ftruncate(int file, off_t bytes) noexcept {
  return Fails() ? -1 : Real<int>("ftruncate", file, bytes);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return Fails() ? -1 : Real<int>("mkdir", path, mode);
}

int link(const char* from, const char* to) noexcept {
  return Refuses(&Faults::no_hard_links, EPERM) || Fails() ? -1 : Real<int>("link", from, to);
}

int rename(const char* from, const char* to) noexcept {
  if (Fails()) return -1;
  std::unique_lock lock(TheState().mutex);
  const auto observer = TheState().faults.before_rename;
  const std::set<ino_t> synced = TheState().synced;
  lock.unlock();
  if (observer) observer(to, synced);
  return Real<int>("rename", from, to);
}

int fsync(int file) { return RecordSync(file); }
int fdatasync(int file) { return RecordSync(file); }

int stat(const char* path, struct stat* status) noexcept {
  const int result = Real<int>("stat", path, status);
  if (result == 0 && Current(&Faults::no_link_counts)) status->st_nlink = 1;
  return result;
}

int statx(int folder, const char* path, int flags, unsigned mask, struct statx* status) noexcept {
  const int result = Real<int>("statx", folder, path, flags, mask, status);
  if (const auto alignment = Current(&Faults::direct_alignment)) {
    status->stx_mask |= STATX_DIOALIGN;
    status->stx_dio_offset_align = *alignment;
  }
  return result;
}

int flock(int file, int operation) noexcept {
  struct stat status{};
  const bool is_folder = fstat(file, &status) == 0 && S_ISDIR(status.st_mode);
  return is_folder && Current(&Faults::no_shared_folder_locks)
             ? 0
             : Real<int>("flock", file, operation);
}

time_t time(time_t* out) noexcept {
  const time_t now = Real<time_t>("time", nullptr) + Current(&Faults::seconds_ahead);
  return out != nullptr ? *out = now : now;
}

void* io_uring_get_probe() {
  return Current(&Faults::no_ring_reads) ? nullptr : Real<void*>("io_uring_get_probe");
}

// RocksDB rests for a second after each failure in the background.
int usleep(useconds_t time) { return Real<int>("usleep", std::min<useconds_t>(time, 1000)); }

int io_uring_queue_init(unsigned entries, void* ring, unsigned flags) {
  if (Refuses(&Faults::no_io_uring, EPERM)) return -EPERM;
  return Real<int>("io_uring_queue_init", entries, ring, flags);
}

}  // extern "C"

}  // namespace recperf::test
