// Rows behind a cache, and the batches that are to come. A subclass says what a row holds. Needs no
// libtorch.

#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "lib/cache/row_cache.h"
#include "lib/tbe/config.h"
#include "lib/tbe/row_source.h"
#include "lib/tbe/ssd_stats.h"

namespace recperf::internal {

// What so many cached rows take if they are the widest that the tables have. `slot_bytes` is by
// table.
int64_t MostBytesOfRows(const TbeConfig& config, const std::vector<int64_t>& slot_bytes,
                        int64_t rows);

class CachedRows : public RowSource {
 public:
  // Null `memory` means host memory.
  CachedRows(const TbeConfig& config, const SsdConfig& ssd, const std::vector<int64_t>& slot_bytes,
             std::shared_ptr<RowBacking> backing, std::unique_ptr<SlotMemory> memory);
  ~CachedRows() override;

  void Prefetch(IdBatch batch) override;
  void Announce(const IdBatch& batch) override;
  std::unique_ptr<Lease> Acquire(IdBatch batch) override;
  void Erase(int64_t table, std::span<const int64_t> ids) override;
  bool SurvivesFork() const override { return false; }

  RowCache& cache() const { return *cache_; }
  // Rises whenever a row changes.
  int64_t changes() const { return changes_; }
  SsdStats Stats(int64_t first_touches) const;

 private:
  class CacheLease;

  // Ends the batch's announcement, if it has one, and withdraws those before it.
  Notice Arrive(const IdBatch& batch);
  void WithdrawFirst();

  const int64_t depth_;
  const bool looks_ahead_;
  const std::shared_ptr<RowBacking> backing_;
  const std::unique_ptr<RowCache> cache_;
  std::deque<std::unique_ptr<CacheLease>> prefetched_;
  std::deque<IdBatch> announced_;
  int64_t changes_ = 0;
};

}  // namespace recperf::internal
