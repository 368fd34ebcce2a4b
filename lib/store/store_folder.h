// A store's folder, and how commits become atomic.
//
//   recperf-store   the manifest (manifest.h). Replaced by rename; that rename is the commit.
//   commit-N/       the state at commit N: `metadata`, and the back end's files. Absent for N = 0.
//   live/           the working copy, rebuilt from commit-N at every open. Files of rows are hard
//                   links, so that costs no space. Nothing in it needs to be durable.
//   recperf-store.lock   empty; locked while the store is open.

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

class StoreFolder {
 public:
  // Locks the folder, creates the store or checks that it has this layout, checks the last commit's
  // files against the manifest, and rebuilds live/.
  StoreFolder(const std::filesystem::path& path, StoreKind kind, RowFormat format, int64_t shards);
  // Removes live/. REQUIRES: the back end has closed its files.
  ~StoreFolder();

  StoreFolder(const StoreFolder&) = delete;
  StoreFolder& operator=(const StoreFolder&) = delete;

  const std::filesystem::path& live() const { return live_; }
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
  void RequireNoOtherFiles() const;
  void Create() const;
  void Resume();
  void RebuildLive() const;
  void PrepareManifest(const Manifest& manifest) const;
  void SwitchManifest() const;

  const std::filesystem::path path_;
  const std::filesystem::path live_;
  File folder_;
  std::optional<LockFile> lock_file_;
  Manifest manifest_;
  // A failed sync may have dropped data, and the next one would not say so.
  FirstFailure failed_sync_{"the store"};
  mutable std::mutex metadata_mutex_;
  std::string metadata_;
};

}  // namespace recperf::internal
