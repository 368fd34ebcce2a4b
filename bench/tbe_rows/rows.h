// The benchmarks of the tbe, store and ssd_tbe families. Callers need no libtorch. A FilledStores
// must outlive the benchmarks that it is given to.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bench/harness/family.h"
#include "bench/harness/row.h"
#include "bench/tbe_rows/filled_stores.h"
#include "bench/tbe_rows/model.h"
#include "bench/tbe_rows/ssd_plan.h"
#include "lib/store/row_store.h"

namespace recperf::bench {

enum class DenseJob { kLookup, kLookupOnSmallPages, kTrain };

std::unique_ptr<Row> DenseRow(const Model& model, DenseJob job, const Options& options);
// What DenseRow gives for a model on a GPU.
std::unique_ptr<Row> GpuDenseRow(const Model& model, DenseJob job, const Options& options);
int64_t DenseRowMemory(const Model& model, const Options& options);

// The benchmarks below keep their files in a scratch folder inside `ssd_dir`.

enum class StoreJob { kReadCold, kWriteRandom };

std::unique_ptr<Row> StoreRow(int64_t rows, StoreJob job, const std::filesystem::path& ssd_dir,
                              const Options& options, StoreKind kind = StoreKind::kRocksDb);

// What a step benchmark knows beside the counters of its Report.
struct StepResult {
  double step_seconds;
  double hit_rate;
  std::string caveats;  // each starts with ", "
};

// Sees each report, and may add to it.
using OnReport = std::function<void(const StepResult&, Counters&)>;

std::unique_ptr<Row> SsdStepRow(const Model& model, const SsdPlan& plan, FilledStores& filled,
                                OnReport on_report = {});

// Lookups in a quantised copy of the tables, on SSD.
std::unique_ptr<Row> QuantizedRow(const Model& model, QuantizedPrecision precision,
                                  const SsdPlan& plan, const std::filesystem::path& ssd_dir);

// The step benchmark of `spec`, with `memory_bytes_per_row`: the memory that it has beyond that of
// a TBE with a tenth of the rows and the same cache and write buffers, over the rows that it has
// more.
std::unique_ptr<Row> MemoryPerRowStep(const ModelSpec& spec, SsdPlan plan, FilledStores& filled);

// The ways that a row can take through an SSD TBE, such as "cache_hit".
std::vector<std::string> PathNames();

// Times one of them alone. REQUIRES: `model` has one table, with 2^n rows and n >= 8.
std::unique_ptr<Row> PathRow(const std::string& path, const Model& model, const SsdPlan& plan,
                             FilledStores& filled);

}  // namespace recperf::bench
