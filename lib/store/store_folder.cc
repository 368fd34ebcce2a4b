#include "lib/store/store_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>
#include <utility>

#include "lib/core/checksum.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/store/batch_reader.h"
#include "lib/store/own_files.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

constexpr char kManifest[] = "recperf-store";
constexpr char kNextManifest[] = "recperf-store.next";
constexpr char kKeptManifest[] = "recperf-store.kept";
constexpr char kNextKeptManifest[] = "recperf-store.kept.next";
constexpr char kLockFile[] = "recperf-store.lock";
constexpr char kCommitPrefix[] = "commit-";
constexpr char kMetadata[] = "metadata";
constexpr char kRetired[] = "retired";

fs::path UsableFolder(const fs::path& path, bool read_only) {
  if (read_only && !CommittedShape(path)) {
    throw InputError(StrFormat("{} holds no store with a commit, so it cannot be opened read_only",
                               path.string()));
  }
  return WithIoErrors([&] {
    if (fs::exists(path) && !fs::is_directory(path)) {
      throw InputError(StrFormat("{} is a file, but a store needs a folder", path.string()));
    }
    fs::create_directories(path);
    return fs::canonical(path);
  });
}

fs::path CommitIn(const fs::path& folder, int64_t commit) {
  return folder / StrFormat("{}{}", kCommitPrefix, commit);
}

std::optional<Manifest> KeptIn(const fs::path& folder) {
  if (!WithIoErrors([&] { return fs::exists(folder / kKeptManifest); })) return std::nullopt;
  return ReadManifest(folder / kKeptManifest);
}

ListedFile Describe(const fs::path& folder, const fs::path& name) {
  return {name, File(folder / name, O_RDONLY).size(),
          HoldsRows(name) ? 0 : Checksum(ReadWholeFile(folder / name))};
}

// Makes a commit's files and folders durable, and lists the files.
std::vector<ListedFile> SyncAndList(const fs::path& folder) {
  std::vector<ListedFile> files;
  std::set<fs::path> folders;
  for (const fs::path& name : OwnFiles(folder)) {
    Sync(folder / name);
    files.push_back(Describe(folder, name));
    folders.insert((folder / name).parent_path());
  }
  for (const fs::path& holder : folders) Sync(holder);
  return files;
}

// RocksDB takes a cut-off MANIFEST for a crash, and would quietly open an earlier state.
void Verify(const fs::path& folder, const ListedFile& listed) {
  const ListedFile found = Describe(folder, listed.name);
  const std::string path = folder / listed.name;
  if (found.bytes != listed.bytes) {
    throw IoError(
        StrFormat("{} is damaged: it has {} bytes, not {}", path, found.bytes, listed.bytes));
  }
  if (found.checksum != listed.checksum) {
    throw IoError(StrFormat("{} is damaged: its checksum is wrong", path));
  }
}

void Lock(File& file, const fs::path& folder) {
  const int error = file.TryLock();
  if (error == 0 && file.HasItsPath()) return;
  if (error != 0 && error != EWOULDBLOCK) FailWithErrno("lock", folder, error);
  throw InputError(StrFormat(
      "the store in {} is already open, here or in another process. A snapshot, and a view or "
      "state dict made from one, keeps it open even after its TBE is closed",
      folder.string()));
}

// Removes a commit that the manifest has left behind, unless a reader holds it.
void Retire(const fs::path& commit) noexcept {
  try {
    if (File(commit / kMetadata, O_RDWR | O_NOFOLLOW).TryLock() == EWOULDBLOCK) {
      return WriteWholeFile(commit / kRetired, "");
    }
  } catch (const std::exception&) {
    // It has no metadata for a reader to hold, or its room is needed more.
  }
  RemoveOwnFiles(commit);
}

}  // namespace

std::optional<Manifest> ManifestIn(const fs::path& folder) {
  std::error_code error;
  if (!fs::exists(folder / kManifest, error)) return std::nullopt;
  return ReadManifest(folder / kManifest);
}

StoreFolder::LockFile::LockFile(const fs::path& folder)
    : file_(folder / kLockFile, O_RDWR | O_CREAT | O_NOFOLLOW) {
  Lock(file_, folder);
}

StoreFolder::StoreFolder(const StoreOptions& options, StoreKind kind, RowFormat format,
                         int64_t shards)
    : path_(UsableFolder(options.directory, options.read_only)),
      live_(path_ / "live"),
      folder_(path_, O_RDONLY | O_DIRECTORY),
      manifest_{.kind = kind, .format = format, .shards = shards},
      usual_bytes_(format.bytes()) {
  WithIoErrors([&] {
    if (options.read_only) return HoldLastCommit();
    // Earlier releases lock only the folder. NFS shows other hosts only the lock on a file.
    Lock(folder_, path_);
    if (!fs::exists(path_ / kManifest)) RequireNoOtherFiles();
    lock_file_.emplace(path_);
    fs::exists(path_ / kManifest) ? Resume() : Create();
    RebuildLive();
  });
  sizes_ = manifest_.sizes;
  if (!options.allow_direct_io) return;
  const auto rows = std::ranges::find_if(manifest_.files, HoldsRows, &ListedFile::name);
  alignment_ =
      !held_commit_
          ? DirectIoAlignment(live_)
          : DirectReadAlignment(live_ / (rows == manifest_.files.end() ? kMetadata : rows->name));
}

StoreFolder::~StoreFolder() {
  if (!held_commit_) RemoveOwnFiles(live());
}

void StoreFolder::AddSizes(const RowSizes& sizes, const std::function<bool(int64_t)>& has_rows) {
  for (const auto& [table, bytes] : sizes) {
    if (bytes != usual_bytes_ && !sizes_.contains(table) && !has_rows(table)) sizes_[table] = bytes;
  }
}

int64_t StoreFolder::row_bytes(int64_t table) const {
  const auto own = sizes_.find(table);
  return own == sizes_.end() ? usual_bytes_ : own->second;
}

fs::path StoreFolder::CommitPath(int64_t commit) const { return CommitIn(path_, commit); }

bool StoreFolder::IsKept(int64_t commit) const {
  const std::optional<Manifest> kept = KeptIn(path_);
  return kept && kept->commit == commit;
}

std::string StoreFolder::metadata() const {
  const std::scoped_lock lock(metadata_mutex_);
  return metadata_;
}

int64_t StoreFolder::DiskBytes() const {
  std::map<ino_t, int64_t> sizes;
  std::error_code error;  // files come and go meanwhile
  for (fs::recursive_directory_iterator entry(path_, error), end; entry != end;
       entry.increment(error)) {
    struct stat file{};
    if (stat(entry->path().c_str(), &file) == 0 && S_ISREG(file.st_mode)) {
      sizes[file.st_ino] = file.st_size;
    }
  }
  int64_t bytes = 0;
  for (const auto& [inode, size] : sizes) bytes += size;
  return bytes;
}

void StoreFolder::RequireNoOtherFiles() const {
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (!entry.path().filename().string().starts_with(kCommitPrefix) ||
        !fs::exists(entry.path() / kMetadata)) {
      continue;
    }
    throw InputError(StrFormat(
        "the store in {} has lost its manifest, the file {}; restore that file or copy the whole "
        "store again",
        path_.string(), kManifest));
  }
  // In a folder of its own, the store can never take a user's file for one of its leftovers.
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const fs::path name = entry.path().filename();
    if (name == kNextManifest || name == kLockFile || name == "lost+found") continue;
    throw InputError(
        StrFormat("{} holds {} but no recperf store; give the store a new or empty folder",
                  path_.string(), name.string()));
  }
}

void StoreFolder::Create() const {
  PrepareManifest(manifest_);
  SwitchManifest();
  if (access(path_.parent_path().c_str(), R_OK) == 0) Sync(path_.parent_path());
}

void StoreFolder::Resume() {
  Manifest stored = ReadManifest(path_ / kManifest);
  RequireSameLayout(stored, manifest_, path_);
  manifest_ = std::move(stored);
  if (has_commit()) CheckCommit();
  // A crash leaves at most the commit before or the one after, and its rename may not be durable.
  folder_.Sync();
  if (const int64_t before = manifest_.commit - 1; before > 0 && !IsKept(before))
    Retire(CommitPath(before));
  RemoveOwnFiles(CommitPath(manifest_.commit + 1));
  RemoveRetiredCommits();
}

// A writer tries the lock only after it has replaced the manifest. So a commit is safe if the
// manifest still names it once the lock is held.
void StoreFolder::HoldLastCommit() {
  Manifest stored = ReadManifest(path_ / kManifest);
  for (int64_t held = -1; held != stored.commit; stored = ReadManifest(path_ / kManifest)) {
    held = stored.commit;
    held_commit_.reset();
    if (std::optional<File> file = File::OpenToRead(CommitPath(held) / kMetadata)) {
      held_commit_.emplace(std::move(*file)).TryLock(File::Lock::kShared);
    }
  }
  RequireSameLayout(stored, manifest_, path_);
  manifest_ = std::move(stored);
  live_ = CommitPath(manifest_.commit);
  if (!held_commit_) FailWithErrno("open", live_ / kMetadata, ENOENT);
  CheckCommit();
}

void StoreFolder::CheckCommit() {
  const fs::path commit = CommitPath(manifest_.commit);
  for (const ListedFile& file : manifest_.files) Verify(commit, file);
  metadata_ = ReadWholeFile(commit / kMetadata);
  if (manifest_.files.empty()) {  // version 1
    for (const fs::path& name : OwnFiles(commit)) manifest_.files.push_back({name});
  }
}

void StoreFolder::RemoveRetiredCommits() const noexcept {
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
      if (entry.path().filename().string().starts_with(kCommitPrefix) &&
          entry.path() != CommitPath(manifest_.commit) && fs::exists(entry.path() / kRetired)) {
        Retire(entry.path());
      }
    }
  } catch (const std::exception&) {
    // The next commit tries again.
  }
}

void StoreFolder::RebuildLive() const {
  RemoveOwnFiles(live());
  fs::create_directory(live());
  if (fs::is_symlink(live()) || !OwnFiles(live()).empty()) {
    throw IoError(StrFormat("cannot clear the store's working copy in {}", live().string()));
  }
  for (const ListedFile& file : manifest_.files) {
    if (file.name == kMetadata) continue;
    const fs::path from = CommitPath(manifest_.commit) / file.name;
    const fs::path to = live() / file.name;
    fs::create_directory(to.parent_path());
    HoldsRows(from) ? LinkOrCopy(from, to) : WriteWholeFile(to, ReadWholeFile(from));
  }
}

void StoreFolder::PrepareManifest(const Manifest& manifest) const {
  WriteWholeFile(path_ / kNextManifest, ManifestText(manifest), Durability::kOnDisk);
  folder_.Sync();
}

void StoreFolder::SwitchManifest() const {
  PublishFile(path_ / kNextManifest, path_ / kManifest, Durability::kOnDisk);
}

void StoreFolder::Commit(const std::string& metadata,
                         const std::function<void(const fs::path&)>& save) {
  failed_sync_.Check();
  // Nothing may throw once the manifest has been switched, so all is allocated first.
  Manifest next = manifest_;
  next.sizes = sizes_;
  std::string next_metadata = metadata;
  const fs::path previous = CommitPath(manifest_.commit);
  const bool retires = has_commit() && !IsKept(manifest_.commit);
  const fs::path folder = CommitPath(++next.commit);
  try {
    WithIoErrors([&] {
      RemoveOwnFiles(folder);  // what a failed attempt could not
      fs::create_directory(folder);
      if (!OwnFiles(folder).empty()) throw IoError(folder.string() + " is in the way of a commit");
      save(folder);
      WriteWholeFile(folder / kMetadata, metadata);
    });
    next.files =
        failed_sync_.Guard([&] { return WithIoErrors([&] { return SyncAndList(folder); }); });
    PrepareManifest(next);
  } catch (...) {
    RemoveOwnFiles(folder);
    throw;
  }
  failed_sync_.Guard([this] { SwitchManifest(); });
  manifest_ = std::move(next);
  RemoveRetiredCommits();
  if (retires) Retire(previous);
  const std::scoped_lock lock(metadata_mutex_);
  metadata_ = std::move(next_metadata);
}

}  // namespace recperf::internal

void recperf::DiscardUncommittedStore(const std::filesystem::path& directory) {
  using namespace internal;
  if (!ManifestIn(directory)) return;
  File folder(directory, O_RDONLY | O_DIRECTORY);
  if (folder.TryLock() != 0 || CommittedShape(directory)) return;
  for (const char* leftover : {"live", "commit-1"}) RemoveOwnFiles(directory / leftover);
  for (const char* file : {kKeptManifest, kNextKeptManifest, kManifest})
    RemoveFile(directory / file);
}

void recperf::KeepCommit(const std::filesystem::path& directory) {
  using namespace internal;
  if (!ManifestIn(directory)) throw InputError(directory.string() + " holds no store");
  ReleaseKeptCommit(directory);
  ReplaceFile(directory / kKeptManifest, directory / kNextKeptManifest,
              ReadWholeFile(directory / kManifest), Durability::kOnDisk);
}

void recperf::ReleaseKeptCommit(const std::filesystem::path& directory) {
  using namespace internal;
  const std::optional<Manifest> kept = KeptIn(directory);
  if (!kept) return;
  const int64_t last = ReadManifest(directory / kManifest).commit;
  WithIoErrors([&] { fs::remove(directory / kKeptManifest); });
  Sync(directory);
  if (kept->commit > 0 && kept->commit != last) Retire(CommitIn(directory, kept->commit));
}

bool recperf::RestoreKeptCommit(const std::filesystem::path& directory) {
  using namespace internal;
  const std::optional<Manifest> kept = KeptIn(directory);
  if (!kept) return false;
  File folder(directory, O_RDONLY | O_DIRECTORY);
  Lock(folder, directory);
  const int64_t last = ReadManifest(directory / kManifest).commit;
  // A release that knows nothing of kept commits may have removed this one.
  for (const ListedFile& file : kept->files) Verify(CommitIn(directory, kept->commit), file);
  PublishFile(directory / kKeptManifest, directory / kManifest, Durability::kOnDisk);
  for (int64_t later = kept->commit + 1; later <= last; ++later) Retire(CommitIn(directory, later));
  return true;
}
