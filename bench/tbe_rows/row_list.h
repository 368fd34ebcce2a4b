// Names and adds the benchmarks of the tbe, store and ssd_tbe families. Needs no libtorch.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bench/harness/family.h"
#include "bench/tbe_rows/filled_stores.h"
#include "bench/tbe_rows/model.h"
#include "bench/tbe_rows/rows.h"

namespace recperf::bench {

// `filled` must outlive the benchmarks.
class RowAdder {
 public:
  RowAdder(const Options& options, FilledStores& filled, RowList& rows)
      : options_(options), filled_(filled), rows_(rows) {}

  // tbe/NAME
  void AddDense(const std::string& name, const ModelSpec& spec, DenseJob job, int64_t threads = 0);
  // ssd_tbe/step/NAME/store:S/offload:O, then `suffix`.
  void AddStep(const std::string& name, const ModelSpec& spec, SsdPlan plan,
               const std::string& suffix = "", const OnReport& on_report = {});

  // All the benchmarks of the preset, on these stores. A `scale` below 1 shrinks their tables and
  // batches alike, and ends their names. `stored_rows` is for the stores and the headline steps, or
  // 0 for the preset's.
  void AddPreset(const std::vector<StoreKind>& stores, double scale, int64_t stored_rows);

 private:
  ModelSpec Spec(const ModelShape& shape, const IdKind& ids) const;
  int64_t Scaled(int64_t count, int64_t least) const;
  SsdPlan Sides(SsdPlan plan) const;
  void AddDenseRows();
  void AddGpuSizedRows();
  void AddDenseSweeps();
  void AddStoreRows(const std::vector<StoreKind>& stores);
  void AddHeadlineSteps(const std::vector<StoreKind>& stores);
  void AddPaths(const std::vector<StoreKind>& stores);
  void AddSsdSweeps(StoreKind store);
  void AddRealTables(StoreKind store);

  const Options options_;
  FilledStores& filled_;
  RowList& rows_;
  double scale_ = 1;
  int64_t stored_rows_ = 0;
};

}  // namespace recperf::bench
