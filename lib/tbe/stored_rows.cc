#include "lib/tbe/stored_rows.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "lib/core/interrupt.h"
#include "lib/core/nvtx.h"
#include "lib/tbe/first_weights.h"

namespace recperf::internal {
namespace {

std::vector<const std::byte*> AsConst(std::span<std::byte* const> rows) {
  return {rows.begin(), rows.end()};
}

// The store's usual size stays, even if a wider table is added. The metadata tells if it fits.
std::unique_ptr<RowStore> Open(const StoreOptions& options, const RowLayout& layout) {
  const std::optional<StoreShape> shape = CommittedShape(options.directory);
  return OpenStore(options, shape ? shape->format : layout.stored(), layout.stored_sizes());
}

}  // namespace

StoredRows::StoredRows(const TbeConfig& config, const SsdConfig& ssd)
    : config_(config),
      read_only_(ssd.store.read_only),
      layout_(config, ssd),
      store_(Open(ssd.store, layout_)) {
  if (const std::string text = store_->metadata(); !text.empty())
    opened_at_ = ProgressOfCheckpoint(text, config_, layout_.offloading());
  layout_.Follow(*store_);
  slot_bytes_ = layout_.slot_bytes();
  if (layout_.state_bytes_in_memory(0) > 0) host_state_.emplace(config_, layout_, *store_);
}

void StoredRows::LoadAges(TableAges& ages) {
  for (const auto& [table, saved] : opened_at_.ages) {
    if (RowAges* own = ages.Of(table)) {
      own->Load(*store_, saved);
    } else if (!read_only_) {
      RowAges::Drop(*store_, table, saved);
    }
  }
  for (auto& [table, own] : ages) {
    if (!opened_at_.ages.contains(table)) StartAges(table, own);
  }
}

void StoredRows::StartAges(int64_t table, RowAges& ages) {
  store_->ListIds(table, [&ages](std::span<const int64_t> ids) { ages.Start(ids); });
}

void StoredRows::Commit(int64_t steps, TableAges& ages) {
  if (host_state_) host_state_->WriteToStore();
  Progress progress{steps};
  for (auto& [table, own] : ages) progress.ages[table] = own.Save(*store_);
  store_->Commit(CheckpointText(config_, layout_.offloading(), progress));
}

std::unique_ptr<RowStore::Snapshot> StoredRows::TakeSnapshot() {
  if (host_state_) host_state_->WriteToStore();
  return store_->TakeSnapshot();
}

void StoredRows::Initialize(RowKey key, std::byte* row) const {
  std::memset(row, 0, slot_bytes_[key.table]);
  WriteFirstWeights(config_, key, row);
}

int64_t StoredRows::ReadOrInitialize(const RowStore::Snapshot* snapshot,
                                     std::span<const RowKey> keys,
                                     std::span<std::byte* const> rows) const {
  const std::vector<size_t> absent = store_->Read(keys, rows, snapshot);
  RECPERF_RANGE("tbe/initialize", std::ssize(absent));
  for (const size_t i : absent) Initialize(keys[i], rows[i]);
  return std::ssize(absent);
}

void StoredRows::Load(std::span<const RowKey> keys, std::span<std::byte* const> rows) {
  first_touches_ += ReadOrInitialize(nullptr, keys, rows);
  if (host_state_) host_state_->Restore(keys, rows);
}

void StoredRows::LoadFrom(const RowStore::Snapshot& snapshot, RowPart part,
                          std::span<const RowKey> keys, std::span<std::byte* const> rows) const {
  if (host_state_ && part != RowPart::kWeights) {
    host_state_->RestoreFrom(snapshot, keys, rows);
  } else {
    ReadOrInitialize(&snapshot, keys, rows);
  }
}

void StoredRows::Save(std::span<const RowKey> keys, std::span<std::byte* const> rows) {
  if (host_state_) host_state_->Take(keys, rows);
  store_->Write(keys, AsConst(rows));
}

void StoredRows::Erase(std::span<const RowKey> keys) {
  if (host_state_) host_state_->Clear(keys);
  store_->Erase(keys);
}

void StoredRows::WriteAllFirstValues(TableAges& ages) {
  const int64_t row_bytes = layout_.cached_bytes();
  const int64_t rows_at_once = std::min<int64_t>(1 << 13, (8 << 20) / row_bytes);
  std::vector<std::byte> buffer(rows_at_once * row_bytes);
  const Interruptible wait;
  for (int64_t table = 0; table < std::ssize(config_.tables); ++table) {
    const int64_t count = config_.tables[table].rows;
    for (int64_t first = 0; first < count; first += rows_at_once) {
      wait.Check("initializing all rows");
      std::vector<RowKey> keys;
      std::vector<std::byte*> rows;
      for (int64_t id = first; id < std::min(count, first + rows_at_once); ++id) {
        Initialize(keys.emplace_back(table, id),
                   rows.emplace_back(&buffer[(id - first) * row_bytes]));
      }
      store_->Write(keys, AsConst(rows));
    }
  }
  store_->Compact();
  for (auto& [table, own] : ages) StartAges(table, own);
}

}  // namespace recperf::internal
