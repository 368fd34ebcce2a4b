// The rows of an SSD TBE below its cache: the store, the initialiser for rows that it lacks, and
// the optimizer state that is not offloaded. Rows come and go in the cache's layout. Needs no
// libtorch.

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/cache/row_cache.h"
#include "lib/store/row_store.h"
#include "lib/tbe/checkpoint_text.h"
#include "lib/tbe/config.h"
#include "lib/tbe/host_state.h"
#include "lib/tbe/row_ages.h"
#include "lib/tbe/row_layout.h"

namespace recperf::internal {

class StoredRows : public RowBacking {
 public:
  // Opens the store at its last checkpoint. REQUIRES: both configs are validated.
  StoredRows(const TbeConfig& config, const SsdConfig& ssd);

  void Load(std::span<const RowKey> keys, std::span<std::byte* const> rows) override;
  void Save(std::span<const RowKey> keys, std::span<std::byte* const> rows) override;
  void Erase(std::span<const RowKey> keys) override;

  // These four REQUIRE that no Load or Save is under way.
  // Writes the first value of every row of the bounded tables, and compacts the store.
  void WriteAllFirstValues(TableAges& ages);
  // Gives `ages` those of the checkpoint. Stored rows that had none start with age 0.
  void LoadAges(TableAges& ages);
  void Commit(int64_t steps, TableAges& ages);
  std::unique_ptr<RowStore::Snapshot> TakeSnapshot();

  // Sets at least `part` of each row. Thread-safe.
  void LoadFrom(const RowStore::Snapshot& snapshot, RowPart part, std::span<const RowKey> keys,
                std::span<std::byte* const> rows) const;

  // Of the checkpoint that was opened; 0 for a new store.
  int64_t opened_at_step() const { return opened_at_.steps; }
  // How many rows Load has had to initialise.
  int64_t first_touches() const { return first_touches_; }

  const TbeConfig& config() const { return config_; }
  const RowLayout& layout() const { return layout_; }
  const std::vector<int64_t>& slot_bytes() const { return slot_bytes_; }
  bool read_only() const { return read_only_; }
  RowStore& store() { return *store_; }

 private:
  void StartAges(int64_t table, RowAges& ages);
  void Initialize(RowKey key, std::byte* row) const;
  // Returns how many rows were absent.
  int64_t ReadOrInitialize(const RowStore::Snapshot* snapshot, std::span<const RowKey> keys,
                           std::span<std::byte* const> rows) const;

  const TbeConfig config_;
  const bool read_only_;
  RowLayout layout_;
  const std::unique_ptr<RowStore> store_;
  std::vector<int64_t> slot_bytes_;
  std::optional<HostState> host_state_;
  Progress opened_at_;
  std::atomic<int64_t> first_touches_ = 0;
};

}  // namespace recperf::internal
