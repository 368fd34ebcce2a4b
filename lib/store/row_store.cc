#include "lib/store/row_store.h"

#include <utility>

#include "lib/core/error.h"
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

}  // namespace

void internal::CheckKeys(std::span<const RowKey> keys, size_t num_rows) {
  if (keys.size() != num_rows) {
    throw InputError(StrFormat("{} keys do not match {} rows", keys.size(), num_rows));
  }
  for (const RowKey& key : keys) {
    if (!std::in_range<uint32_t>(key.table) || key.id < 0) {
      throw InputError(StrFormat("table {}, id {} is not a valid key", key.table, key.id));
    }
  }
}

std::unique_ptr<RowStore> OpenStore(const StoreOptions& options, RowFormat format) {
  if (options.directory.empty()) throw InputError("a store needs a directory");
  RequireRange("shards", options.shards, 1, 256);
  RequireRange("io_threads", options.io_threads, 1, 1024);
  RequireRange("write_buffer_bytes", options.write_buffer_bytes, 1, int64_t{1} << 40);
  RequireRange("weight_bytes", format.weight_bytes, 1, 1 << 20);
  RequireRange("state_bytes", format.state_bytes, 0, 1 << 20);
  switch (options.kind) {
    case StoreKind::kRocksDb:
      return internal::NewRocksDbStore(options, format);
    case StoreKind::kDirect:
      return internal::NewDirectStore(options, format);
  }
  throw InputError("a store's kind is not one of StoreKind's");
}

std::unique_ptr<RowStore> OpenRocksDbStore(const StoreOptions& options, RowFormat format) {
  StoreOptions rocksdb = options;
  rocksdb.kind = StoreKind::kRocksDb;
  return OpenStore(rocksdb, format);
}

}  // namespace recperf
