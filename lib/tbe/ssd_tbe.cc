#include "lib/tbe/ssd_tbe.h"

#include <utility>

#include "lib/core/error.h"
#include "lib/core/nvtx.h"
#include "lib/tbe/gpu_slots.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/link.h"
#include "lib/tbe/ssd_source.h"

namespace recperf {

SsdTbe::Source::Source(std::shared_ptr<internal::StoredRows> stored, const SsdConfig& ssd,
                       internal::GpuContext* gpu)
    : CachedRows(stored->config(), ssd, stored->slot_bytes(), stored,
                 gpu != nullptr ? internal::GpuSlots(*gpu, RowLayout::kGpuAlignment) : nullptr),
      stored_(std::move(stored)) {}

kernels::RowArray SsdTbe::Source::Rows(int64_t table) const {
  const TableLayout& layout = stored_->layout().table(table);
  std::byte* rows = cache().rows();
  return RowArrayOf(layout, cache().num_strides(), rows, cache().stride(),
                    rows + layout.state_offset, cache().stride());
}

void SsdTbe::Source::ListIds(int64_t table, const RowStore::TakeIds& take) {
  cache().Flush();
  stored_->store().ListIds(table, take);
}

void SsdTbe::Source::ForgetIfChanged() {
  if (std::exchange(seen_changes_, changes()) == changes()) return;
  snapshot_.reset();
  ids_.clear();
}

std::shared_ptr<const RowSnapshot> SsdTbe::Source::Snapshot() {
  ForgetIfChanged();
  std::shared_ptr<const RowSnapshot> snapshot = snapshot_.lock();
  if (snapshot != nullptr) return snapshot;
  RECPERF_RANGE("tbe/snapshot");
  cache().Flush();
  snapshot_ = snapshot = std::make_shared<const RowSnapshot>(stored_, stored_->TakeSnapshot());
  return snapshot;
}

std::shared_ptr<const internal::IdList> SsdTbe::Source::Ids(int64_t table) {
  ForgetIfChanged();
  if (auto known = ids_[table].lock()) return known;
  const auto list = std::make_shared<internal::IdList>();
  ListIds(table, [&](std::span<const int64_t> ids) { list->Append(ids); });
  ids_[table] = list;
  return list;
}

SsdTbe::SsdTbe(TbeConfig config, const SsdConfig& ssd) : Tbe(Validated(std::move(config))) {
  Validate(ssd, this->config());
  auto stored = std::make_shared<internal::StoredRows>(this->config(), ssd);
  stored->LoadAges(ages());
  auto source = std::make_unique<Source>(std::move(stored), ssd, gpu());
  source_ = source.get();
  Attach(std::move(source), source_->stored().opened_at_step());
}

void SsdTbe::InitializeAllRows() {
  RECPERF_RANGE("tbe/initialize_all");
  const auto call = EnterToChange();
  if (stats().store_reads > 0 || !source_->stored().store().metadata().empty()) {
    throw InputError(
        "InitializeAllRows would overwrite rows that are in use; call it first, on a new store");
  }
  source_->cache().Drain();
  source_->stored().WriteAllFirstValues(ages());
}

void SsdTbe::Drain() {
  RECPERF_RANGE("tbe/drain");
  const auto call = Enter();
  source_->cache().Drain();
  source_->stored().store().Drain();
}

void SsdTbe::Flush() {
  const auto call = Enter();
  source_->cache().Flush();
}

void SsdTbe::Checkpoint() {
  RECPERF_RANGE("tbe/checkpoint");
  const auto call = EnterToChange();
  Flush();
  source_->stored().Commit(steps(), ages());
}

SsdStats SsdTbe::stats() const { return source_->Stats(source_->stored().first_touches()); }

StoreStats SsdTbe::store_stats() const { return source_->stored().store().stats(); }

RowFormat SsdTbe::stored_row() const { return source_->stored().store().format(); }

int64_t SsdTbe::stored_row_bytes(int64_t table) const {
  internal::TableOf(config(), table);
  return source_->stored().layout().stored_bytes(table);
}

bool SsdTbe::direct_io() const { return source_->stored().store().direct_io(); }

}  // namespace recperf
