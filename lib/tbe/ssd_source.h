// The SSD TBE's rows: a cache in front of the stored rows, and the batches that were announced.

#pragma once

#include <deque>
#include <memory>

#include "lib/cache/row_cache.h"
#include "lib/tbe/row_source.h"
#include "lib/tbe/ssd_tbe.h"
#include "lib/tbe/stored_rows.h"

namespace recperf {

// The stored rows at one moment.
struct RowSnapshot {
  std::shared_ptr<const internal::StoredRows> rows;
  std::unique_ptr<RowStore::Snapshot> moment;  // after rows, whose store it needs
};

class SsdTbe::Source : public RowSource {
 public:
  Source(const TbeConfig& config, const SsdConfig& ssd, c10::Device device);
  ~Source() override;

  void Prefetch(IdBatch batch) override;
  std::unique_ptr<Lease> Acquire(IdBatch batch) override;
  kernels::RowArray Rows(int64_t table) const override;
  bool SurvivesFork() const override { return false; }

  // Of all that has been trained or written so far.
  std::shared_ptr<const RowSnapshot> Snapshot();

  internal::StoredRows& stored() { return *stored_; }
  internal::RowCache& cache() { return cache_; }

 private:
  class CacheLease;

  const int64_t depth_;
  const std::shared_ptr<internal::StoredRows> stored_;
  internal::RowCache cache_;
  std::deque<std::unique_ptr<CacheLease>> prefetched_;
  // The latest snapshot, until a row changes.
  std::weak_ptr<const RowSnapshot> snapshot_;
};

}  // namespace recperf
