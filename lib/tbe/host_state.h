// Optimizer state that is not offloaded: that of all rows, in host memory. Needs no libtorch.
//
// So that checkpoints and snapshots hold it too, it is copied to the store in pieces. Those of
// table t are the rows of table 2^31 + t: its rows' states in id order, cut to the store's usual
// row size. A piece that is absent is zeros.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/store/row_store.h"
#include "lib/tbe/config.h"
#include "lib/tbe/row_layout.h"

namespace recperf::internal {

// `rows` have the cache's layout. One Restore and one Take may run at once, on different keys.
class HostState {
 public:
  // Reads what the store holds. REQUIRES: `layout` and `store` outlive it.
  HostState(const TbeConfig& config, const RowLayout& layout, RowStore& store);

  void Restore(std::span<const RowKey> keys, std::span<std::byte* const> rows) const;
  // Leaves zeros in the rows.
  void Take(std::span<const RowKey> keys, std::span<std::byte* const> rows);

  // Sets their state to zero. It runs alone.
  void Clear(std::span<const RowKey> keys);

  // Writes the pieces that have changed.
  void WriteToStore();
  // As Restore, from a snapshot that followed WriteToStore. Thread-safe.
  void RestoreFrom(const RowStore::Snapshot& snapshot, std::span<const RowKey> keys,
                   std::span<std::byte* const> rows) const;

 private:
  struct Table {
    std::vector<std::byte> bytes;
    std::vector<bool> changed;  // by piece
  };

  // A row's state, for a change to it.
  std::byte* Change(RowKey key);
  // Calls move(keys, rows) for the pieces that have changed, and marks them unchanged.
  template <class Move>
  void ForChangedPieces(const Move& move);

  const RowLayout& layout_;
  RowStore& store_;
  const int64_t piece_bytes_;
  std::vector<Table> tables_;
};

}  // namespace recperf::internal
