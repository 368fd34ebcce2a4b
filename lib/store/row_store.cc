#include "lib/store/row_store.h"

#include <tuple>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/first_failure.h"
#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/store/back_ends.h"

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
  explicit CheckedStore(std::unique_ptr<RowStore> store) : store_(std::move(store)) {}

  RowFormat format() const override { return store_->format(); }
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
    failure_.Guard([&] { store_->Write(keys, rows); });
  }

  std::unique_ptr<Snapshot> TakeSnapshot() override {
    return std::make_unique<CheckedSnapshot>(this, Whole().TakeSnapshot());
  }

  void Commit(const std::string& metadata) override { Whole().Commit(metadata); }
  void Drain() override { Whole().Drain(); }
  void Compact() override { Whole().Compact(); }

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

  OpenersOwn<RowStore> store_;
  internal::FirstFailure failure_{"the store"};
};

}  // namespace

std::unique_ptr<RowStore> OpenStore(const StoreOptions& options, RowFormat format) {
  if (options.directory.empty()) throw InputError("a store needs a directory");
  RequireRange("shards", options.shards, 1, 256);
  RequireRange("io_threads", options.io_threads, 1, 1024);
  RequireRange("write_buffer_bytes", options.write_buffer_bytes, 1, int64_t{1} << 40);
  RequireRange("weight_bytes", format.weight_bytes, 1, 1 << 20);
  RequireRange("state_bytes", format.state_bytes, 0, 1 << 20);
  switch (options.kind) {
    case StoreKind::kRocksDb:
      return std::make_unique<CheckedStore>(internal::NewRocksDbStore(options, format));
    case StoreKind::kDirect:
      return std::make_unique<CheckedStore>(internal::NewDirectStore(options, format));
  }
  throw InputError("a store's kind is not one of StoreKind's");
}

std::unique_ptr<RowStore> OpenRocksDbStore(const StoreOptions& options, RowFormat format) {
  StoreOptions rocksdb = options;
  rocksdb.kind = StoreKind::kRocksDb;
  return OpenStore(rocksdb, format);
}

}  // namespace recperf
