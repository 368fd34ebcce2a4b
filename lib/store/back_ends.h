// What OpenStore chooses between, and the checks that both share.

#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "lib/core/error.h"
#include "lib/store/row_store.h"

namespace recperf::internal {

// REQUIRES: validated options and format.
std::unique_ptr<RowStore> NewRocksDbStore(const StoreOptions& options, RowFormat format);
std::unique_ptr<RowStore> NewDirectStore(const StoreOptions& options, RowFormat format);

// Throws InputError unless all keys are valid and there is a row for each.
void CheckKeys(std::span<const RowKey> keys, size_t num_rows);

// The back end's own type. Throws InputError for a snapshot of another store.
template <class OwnSnapshot>
const OwnSnapshot* AsOwn(const RowStore::Snapshot* snapshot, const void* owner) {
  const auto* own = dynamic_cast<const OwnSnapshot*>(snapshot);
  if (snapshot != nullptr && (own == nullptr || own->owner() != owner)) {
    throw InputError("the snapshot is of another store");
  }
  return own;
}

}  // namespace recperf::internal
