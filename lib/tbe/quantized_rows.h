// Where a quantised TBE's rows are: in memory, or in a store behind a cache. Needs no libtorch.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "lib/core/huge_pages.h"
#include "lib/tbe/cached_rows.h"
#include "lib/tbe/checkpoint_text.h"

namespace recperf::internal {

// Throws InputError, naming the row, if its weights cannot be quantised.
void Quantize(const QuantizedModel& model, RowKey key, const float* weights, std::byte* row);

class QuantizedMemory : public RowSource {
 public:
  // The rows are still to be written. Throws InputError for an unbounded table.
  explicit QuantizedMemory(const QuantizedModel& model);

  void Prefetch(IdBatch /*batch*/) override {}
  std::unique_ptr<Lease> Acquire(IdBatch batch) override;
  kernels::RowArray Rows(int64_t table) const override { return tables_[table]; }

 private:
  std::vector<std::unique_ptr<HugeBuffer>> memory_;
  std::vector<kernels::RowArray> tables_;
};

// An empty store for the model's rows. Throws InputError if the folder has one with a commit.
std::unique_ptr<RowStore> NewQuantizedStore(const QuantizedModel& model, const SsdConfig& ssd);

class QuantizedStore : public CachedRows {
 public:
  // Opens it read-only.
  static std::unique_ptr<QuantizedStore> Open(SsdConfig ssd);

  class Backing;
  QuantizedStore(const std::shared_ptr<Backing>& backing, const SsdConfig& ssd);

  kernels::RowArray Rows(int64_t table) const override;

  const QuantizedModel& model() const;
  SsdStats stats() const;
  StoreStats store_stats() const;

 private:
  const Backing& backing_;
};

}  // namespace recperf::internal
