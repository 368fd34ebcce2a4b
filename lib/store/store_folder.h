// A store's folder, and how commits become atomic.
//
//   recperf-store   the manifest (manifest.h). Replaced by rename; that rename is the commit.
//   commit-N/       the state at commit N: `metadata`, and the back end's files. Absent for N = 0.
//   live/           the working copy, rebuilt from commit-N at every open. Files of rows are hard
//                   links, so that costs no space. Nothing in it needs to be durable.
//   recperf-store.lock   empty; locked while the store is open for writing.
//   recperf-store.kept   an earlier manifest, whose commit stays too; see KeepCommit.
//
// A reader works in commit-N itself, and shares a lock on its `metadata`. A writer that has moved
// on leaves such a commit where it is, marks it with the file `retired`, and removes it later.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "lib/core/file.h"
#include "lib/core/first_failure.h"
#include "lib/store/manifest.h"

namespace recperf::internal {

// Nothing if the folder holds no store.
std::optional<Manifest> ManifestIn(const std::filesystem::path& folder);

class StoreFolder {
 public:
  // Locks the folder, creates the store or checks that it has this layout, checks the last commit's
  // files against the manifest, and rebuilds live/. A read-only one just checks, and holds on to
  // that commit.
  StoreFolder(const StoreOptions& options, StoreKind kind, RowFormat format, int64_t shards);
  // Removes live/. REQUIRES: the back end has closed its files.
  ~StoreFolder();

  StoreFolder(const StoreFolder&) = delete;
  StoreFolder& operator=(const StoreFolder&) = delete;

  // Where the back end's files are.
  const std::filesystem::path& live() const { return live_; }
  // For BatchReader.
  int64_t alignment() const { return alignment_; }

  // For opening: gives their sizes to the tables that have neither a size nor rows yet.
  void AddSizes(const RowSizes& sizes, const std::function<bool(int64_t table)>& has_rows);
  const RowSizes& sizes() const { return sizes_; }
  int64_t row_bytes(int64_t table) const;

  bool has_commit() const { return manifest_.commit > 0; }
  // Thread-safe, as is DiskBytes.
  std::string metadata() const;
  // What all files take, counting hard links once.
  int64_t DiskBytes() const;

  // `save` puts the back end's files into the folder that it is given. They are synced here.
  void Commit(const std::string& metadata,
              const std::function<void(const std::filesystem::path&)>& save);

 private:
  // It is there only while the store is open, so that a copy made of hard links does not share it.
  class LockFile {
   public:
    explicit LockFile(const std::filesystem::path& folder);
    ~LockFile() { RemoveFile(file_.path()); }

   private:
    File file_;
  };

  std::filesystem::path CommitPath(int64_t commit) const;
  bool IsKept(int64_t commit) const;
  void RequireNoOtherFiles() const;
  void Create() const;
  void Resume();
  void HoldLastCommit();
  void CheckCommit();
  void RemoveRetiredCommits() const noexcept;
  void RebuildLive() const;
  void PrepareManifest(const Manifest& manifest) const;
  void SwitchManifest() const;

  const std::filesystem::path path_;
  std::filesystem::path live_;
  File folder_;
  std::optional<LockFile> lock_file_;
  std::optional<File> held_commit_;  // of a reader
  Manifest manifest_;
  const int64_t usual_bytes_;
  RowSizes sizes_;
  int64_t alignment_ = 0;
  // A failed sync may have dropped data, and the next one would not say so.
  FirstFailure failed_sync_{"the store"};
  mutable std::mutex metadata_mutex_;
  std::string metadata_;
};

}  // namespace recperf::internal
