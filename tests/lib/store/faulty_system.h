// Stands between a test, RocksDB included, and the system's file calls. Linking it is enough.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <set>

namespace recperf::test {

struct Faults {
  // Of the calls that create, write, link, rename or sync, counted from 0, these fail with `error`.
  int64_t first_failing = 0;
  int64_t failing = 0;
  int error = 0;
  bool reads_fail = false;  // pread, with EIO
  bool no_direct_io = false;
  bool no_io_uring = false;
  bool no_hard_links = false;
  bool no_link_counts = false;               // stat says 1, as on sshfs
  bool no_shared_folder_locks = false;       // each is granted, as to two hosts on NFS
  bool no_ring_reads = false;                // as before Linux 5.6
  std::optional<uint32_t> direct_alignment;  // what statx says
  time_t seconds_ahead = 0;
  // Called before a rename with the new name and the inodes synced so far.
  std::function<void(const char* to, const std::set<ino_t>& synced)> before_rename;
};

// The faults last as long as this object. Syncs never reach the disk, which keeps tests quick.
class ScopedFaults {
 public:
  explicit ScopedFaults(Faults faults);
  ~ScopedFaults();

  ScopedFaults(const ScopedFaults&) = delete;
  ScopedFaults& operator=(const ScopedFaults&) = delete;

  bool any_failed() const;
};

}  // namespace recperf::test
