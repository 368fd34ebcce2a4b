#include "lib/store/rocksdb_files.h"

#include <fcntl.h>
#include <rocksdb/file_system.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <string>
#include <utility>
#include <vector>

namespace recperf::internal {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

// RocksDB is not safe against exceptions.
template <class Work>
IOStatus StatusOf(const Work& work) {
  try {
    work();
    return IOStatus::OK();
  } catch (const std::exception& error) {
    return IOStatus::IOError(error.what());
  }
}

// RocksDB is not told that the file is direct: it would align and copy each block once more.
class BatchedFile : public rocksdb::FSRandomAccessFile {
 public:
  BatchedFile(const std::string& path, BatchReader& reader, ReadCounts& counts)
      : file_(path, O_RDONLY | (reader.direct() ? O_DIRECT : 0)),
        reader_(reader),
        counts_(counts) {}

  ~BatchedFile() override { static_cast<void>(uses_.load(std::memory_order_acquire)); }

  IOStatus GetFileSize(uint64_t* size) override {
    return Use([&] { *size = file_.size(); });
  }

  // As RocksDB's own, but without a message, whose allocation could throw.
  IOStatus Prefetch(uint64_t /*offset*/, size_t /*bytes*/, const IOOptions& /*options*/,
                    IODebugContext* /*debug*/) override {
    return IOStatus::NotSupported();
  }

  IOStatus Read(uint64_t offset, size_t bytes, const IOOptions& /*options*/, rocksdb::Slice* result,
                char* scratch, IODebugContext* /*debug*/) const override {
    return Use([&] {
      constexpr size_t kPieceBytes = 256 << 10;  // bounds the reader's buffers
      std::vector<Extent> pieces;
      for (size_t done = 0; done < bytes; done += kPieceBytes) {
        pieces.push_back({&file_, static_cast<int64_t>(offset + done),
                          static_cast<int64_t>(std::min(kPieceBytes, bytes - done))});
      }
      std::atomic<size_t> total = 0;
      const auto copy = [&](size_t i, std::span<const std::byte> piece) {
        std::ranges::copy(piece, reinterpret_cast<std::byte*>(scratch) + i * kPieceBytes);
        total += piece.size();
      };
      reader_.Read(pieces, copy, nullptr);
      *result = rocksdb::Slice(scratch, total);
    });
  }

  IOStatus MultiRead(rocksdb::FSReadRequest* requests, size_t count, const IOOptions& /*options*/,
                     IODebugContext* /*debug*/) override {
    return Use([&] {
      std::vector<Extent> extents(count);
      for (size_t i = 0; i < count; ++i) {
        extents[i] = {&file_, static_cast<int64_t>(requests[i].offset),
                      static_cast<int64_t>(requests[i].len)};
      }
      const auto copy = [requests](size_t i, std::span<const std::byte> bytes) {
        std::ranges::copy(bytes, reinterpret_cast<std::byte*>(requests[i].scratch));
        requests[i].result = rocksdb::Slice(requests[i].scratch, bytes.size());
        requests[i].status = IOStatus::OK();
      };
      reader_.Read(extents, copy, &counts_);
    });
  }

 private:
  // RocksDB closes a file after its last use, but by means that ThreadSanitizer cannot see.
  template <class Work>
  IOStatus Use(const Work& work) const {
    IOStatus status = StatusOf(work);
    uses_.fetch_add(1, std::memory_order_release);
    return status;
  }

  const File file_;
  mutable std::atomic<int64_t> uses_;
  BatchReader& reader_;
  ReadCounts& counts_;
};

class UnsyncedFile : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  using FSWritableFileOwnerWrapper::FSWritableFileOwnerWrapper;

  IOStatus Sync(const IOOptions& /*options*/, IODebugContext* /*debug*/) override { return {}; }
  IOStatus Fsync(const IOOptions& /*options*/, IODebugContext* /*debug*/) override { return {}; }
};

class UnsyncedFolder : public rocksdb::FSDirectory {
 public:
  IOStatus Fsync(const IOOptions& /*options*/, IODebugContext* /*debug*/) override { return {}; }
  IOStatus Close(const IOOptions& /*options*/, IODebugContext* /*debug*/) override { return {}; }
};

class StoreFileSystem : public rocksdb::FileSystemWrapper {
 public:
  StoreFileSystem(BatchReader& reader, ReadCounts& counts)
      : FileSystemWrapper(FileSystem::Default()), reader_(reader), counts_(counts) {}

  const char* Name() const override { return "recperf"; }
  void SupportedOps(int64_t& operations) override { operations = 0; }

  IOStatus NewRandomAccessFile(const std::string& path, const rocksdb::FileOptions& /*options*/,
                               std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
                               IODebugContext* /*debug*/) override {
    return StatusOf([&] { *file = std::make_unique<BatchedFile>(path, reader_, counts_); });
  }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext* debug) override {
    IOStatus status = target()->NewWritableFile(path, options, file, debug);
    if (!status.ok()) return status;
    return StatusOf([&] { *file = std::make_unique<UnsyncedFile>(std::move(*file)); });
  }

  IOStatus SyncFile(const std::string& /*path*/, const rocksdb::FileOptions& /*file*/,
                    const IOOptions& /*options*/, bool /*use_fsync*/,
                    IODebugContext* /*debug*/) override {
    return {};
  }

  IOStatus LinkFile(const std::string& from, const std::string& to, const IOOptions& /*options*/,
                    IODebugContext* /*debug*/) override {
    return StatusOf([&] { LinkOrCopy(from, to); });
  }

  IOStatus NewDirectory(const std::string& /*path*/, const IOOptions& /*options*/,
                        std::unique_ptr<rocksdb::FSDirectory>* folder,
                        IODebugContext* /*debug*/) override {
    return StatusOf([&] { *folder = std::make_unique<UnsyncedFolder>(); });
  }

 private:
  BatchReader& reader_;
  ReadCounts& counts_;
};

}  // namespace

std::unique_ptr<rocksdb::Env> NewRocksDbEnv(BatchReader& reader, ReadCounts& counts) {
  return rocksdb::NewCompositeEnv(std::make_shared<StoreFileSystem>(reader, counts));
}

}  // namespace recperf::internal
