// The SSD TBE's rows: a cache in front of the stored rows.

#pragma once

#include <map>
#include <memory>

#include "lib/tbe/cached_rows.h"
#include "lib/tbe/id_list.h"
#include "lib/tbe/ssd_tbe.h"
#include "lib/tbe/stored_rows.h"

namespace recperf {

// The stored rows at one moment.
struct RowSnapshot {
  std::shared_ptr<const internal::StoredRows> rows;
  std::unique_ptr<RowStore::Snapshot> moment;  // after rows, whose store it needs
};

class SsdTbe::Source : public internal::CachedRows {
 public:
  Source(std::shared_ptr<internal::StoredRows> stored, const SsdConfig& ssd,
         internal::GpuContext* gpu);

  kernels::RowArray Rows(int64_t table) const override;
  void ListIds(int64_t table, const RowStore::TakeIds& take) override;
  bool ReadOnly() const override { return stored_->read_only(); }

  // Both are of all that has been trained or written so far. Callers share one until a row changes.
  std::shared_ptr<const RowSnapshot> Snapshot();
  std::shared_ptr<const internal::IdList> Ids(int64_t table);

  internal::StoredRows& stored() { return *stored_; }

 private:
  void ForgetIfChanged();

  const std::shared_ptr<internal::StoredRows> stored_;
  int64_t seen_changes_ = 0;
  std::weak_ptr<const RowSnapshot> snapshot_;
  std::map<int64_t, std::weak_ptr<const internal::IdList>> ids_;
};

}  // namespace recperf
