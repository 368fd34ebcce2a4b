#include "lib/store/row_store.h"

#include <tuple>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/first_failure.h"
#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/store/back_ends.h"
#include "lib/store/store_folder.h"

namespace recperf {
namespace {

void RequireRange(const char* name, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) {
    throw InputError(
        StrFormat("a store's {} must be from {} to {}, not {}", name, least, most, value));
  }
}

void CheckKeys(std::span<const RowKey> keys, size_t num_rows) {
  if (keys.size() != num_rows) {
    throw InputError(StrFormat("{} keys do not match {} rows", keys.size(), num_rows));
  }
  for (const RowKey& key : keys) {
    if (!std::in_range<uint32_t>(key.table) || key.id < 0) {
      throw InputError(StrFormat("table {}, id {} is not a valid key", key.table, key.id));
    }
  }
}

// A store's threads and rings, and the files that it would delete, are its opener's. So a forked
// child may not use it, and does not destroy it.
template <class T>
class OpenersOwn {
 public:
  explicit OpenersOwn(std::unique_ptr<T> object) : object_(std::move(object)) {}
  ~OpenersOwn() {
    if (origin_.inherited()) std::ignore = object_.release();
  }

  T* get() const {
    if (!origin_.inherited()) return object_.get();
    throw InputError(
        "this store was opened before the process was forked, and only the parent can use it. Read "
        "the rows there, or give the child a store of its own");
  }
  T* operator->() const { return get(); }

 private:
  std::unique_ptr<T> object_;
  internal::Origin origin_;
};

class CheckedStore : public RowStore {
 public:
  CheckedStore(std::unique_ptr<RowStore> store, bool read_only)
      : store_(std::move(store)), read_only_(read_only) {}

  RowFormat format() const override { return store_->format(); }
  int64_t row_bytes(int64_t table) const override { return store_->row_bytes(table); }
  bool direct_io() const override { return store_->direct_io(); }
  StoreStats stats() const override { return store_->stats(); }
  std::string metadata() const override { return store_->metadata(); }

  std::vector<size_t> Read(std::span<const RowKey> keys, std::span<std::byte* const> rows,
                           const Snapshot* snapshot) override {
    CheckKeys(keys, rows.size());
    if (snapshot == nullptr) return Whole().Read(keys, rows, nullptr);
    const auto* own = dynamic_cast<const CheckedSnapshot*>(snapshot);
    if (own == nullptr || own->owner != this) throw InputError("the snapshot is of another store");
    return store_->Read(keys, rows, own->snapshot.get());
  }

  void Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows) override {
    CheckKeys(keys, rows.size());
    failure_.Guard([&] { Writable().Write(keys, rows); });
  }

  void Erase(std::span<const RowKey> keys) override {
    CheckKeys(keys, keys.size());
    failure_.Guard([&] { Writable().Erase(keys); });
  }

  void ListIds(int64_t table, const TakeIds& take) override {
    RequireRange("table", table, 0, UINT32_MAX);
    Whole().ListIds(table, take);
  }

  std::unique_ptr<Snapshot> TakeSnapshot() override {
    return std::make_unique<CheckedSnapshot>(this, Whole().TakeSnapshot());
  }

  void Commit(const std::string& metadata) override { Writable().Commit(metadata); }
  void Drain() override {
    if (!read_only_) Whole().Drain();
  }
  void Compact() override { Writable().Compact(); }

 private:
  struct CheckedSnapshot : Snapshot {
    CheckedSnapshot(const CheckedStore* store, std::unique_ptr<Snapshot> taken)
        : owner(store), snapshot(std::move(taken)) {}

    const CheckedStore* owner;
    OpenersOwn<Snapshot> snapshot;
  };

  // Half a batch must be neither read nor committed.
  RowStore& Whole() const {
    failure_.Check();
    return *store_.get();
  }

  RowStore& Writable() const {
    if (read_only_) throw InputError("this store was opened read_only, so it cannot be changed");
    return Whole();
  }

  OpenersOwn<RowStore> store_;
  const bool read_only_;
  internal::FirstFailure failure_{"the store"};
};

}  // namespace

void RowStore::Erase(std::span<const RowKey> /*keys*/) {
  throw InputError("this kind of store cannot erase rows");
}

void RowStore::ListIds(int64_t /*table*/, const TakeIds& /*take*/) {
  throw InputError("this kind of store cannot list its rows");
}

std::unique_ptr<RowStore> OpenStore(const StoreOptions& options, RowFormat format) {
  return OpenStore(options, format, {});
}

std::unique_ptr<RowStore> OpenStore(const StoreOptions& options, RowFormat format,
                                    const RowSizes& sizes) {
  if (options.directory.empty()) throw InputError("a store needs a directory");
  RequireRange("shards", options.shards, 1, 256);
  RequireRange("io_threads", options.io_threads, 1, 1024);
  RequireRange("write_buffer_bytes", options.write_buffer_bytes, 1, int64_t{1} << 40);
  RequireRange("weight_bytes", format.weight_bytes, 1, 1 << 20);
  RequireRange("state_bytes", format.state_bytes, 0, 1 << 20);
  for (const auto& [table, bytes] : sizes) {
    RequireRange("table", table, 0, UINT32_MAX);
    RequireRange("row size", bytes, 1, internal::kMostRowBytes);
  }
  switch (options.kind) {
    case StoreKind::kRocksDb:
      return std::make_unique<CheckedStore>(internal::NewRocksDbStore(options, format, sizes),
                                            options.read_only);
    case StoreKind::kDirect:
      return std::make_unique<CheckedStore>(internal::NewDirectStore(options, format, sizes),
                                            options.read_only);
  }
  throw InputError("a store's kind is not one of StoreKind's");
}

std::optional<StoreShape> CommittedShape(const std::filesystem::path& directory) {
  const std::optional<internal::Manifest> manifest = internal::ManifestIn(directory);
  if (!manifest || manifest->commit == 0) return std::nullopt;
  return StoreShape{manifest->kind, manifest->format, manifest->shards};
}

std::unique_ptr<RowStore> OpenRocksDbStore(const StoreOptions& options, RowFormat format) {
  StoreOptions rocksdb = options;
  rocksdb.kind = StoreKind::kRocksDb;
  return OpenStore(rocksdb, format);
}

}  // namespace recperf
