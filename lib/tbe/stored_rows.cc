#include "lib/tbe/stored_rows.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/cpu/embedding_init.h"
#include "kernels/row_rules.h"
#include "lib/core/interrupt.h"
#include "lib/core/nvtx.h"
#include "lib/tbe/checkpoint_text.h"

namespace recperf::internal {
namespace {

std::vector<const std::byte*> AsConst(std::span<std::byte* const> rows) {
  return {rows.begin(), rows.end()};
}

}  // namespace

StoredRows::StoredRows(const TbeConfig& config, const SsdConfig& ssd)
    : config_(config), layout_(config, ssd), store_(OpenStore(ssd.store, layout_.stored())) {
  if (const std::string text = store_->metadata(); !text.empty())
    opened_at_step_ = StepsOfCheckpoint(text, config_, layout_.offloading());
  if (layout_.state_bytes_in_memory(0) > 0) host_state_.emplace(config_, layout_, *store_);
}

void StoredRows::Commit(int64_t steps) {
  if (host_state_) host_state_->WriteToStore();
  store_->Commit(CheckpointText(config_, layout_.offloading(), steps));
}

std::unique_ptr<RowStore::Snapshot> StoredRows::TakeSnapshot() {
  if (host_state_) host_state_->WriteToStore();
  return store_->TakeSnapshot();
}

void StoredRows::Initialize(RowKey key, std::byte* row) const {
  const TableConfig& table = config_.tables[key.table];
  std::memset(row, 0, layout_.cached_bytes());
  kernels::cpu::FillFirstWeights(row, table.precision, table.dim,
                                 kernels::RowSeed(config_.seed, key.table, key.id),
                                 config_.init_lower, config_.init_upper);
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

void StoredRows::WriteAllFirstValues() {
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
}

}  // namespace recperf::internal
