#include <utility>

#include "bench/harness/machine.h"
#include "bench/harness/usage.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/trainer.h"
#include "lib/support/scratch_folder.h"

namespace recperf::bench {
namespace {

// Small, because how full they happen to be is noise here.
constexpr int64_t kWriteBufferBytes = 4 << 20;

// The resident memory that a filled TBE adds, once it has trained enough to overflow its cache.
double MemoryOf(const Model& model, const SsdConfig& ssd) {
  FillStore(model.config, ssd);
  const StepValues values(model);
  const int64_t before = MemoryInUse();
  Trainer trainer(model, ssd, values);
  trainer.Prepare(2 + 4 * ssd.cache_rows / model.ids_per_batch);
  trainer.Run();
  trainer.Prepare(0);
  return static_cast<double>(MemoryInUse() - before);
}

}  // namespace

std::unique_ptr<Row> MemoryPerRowStep(const ModelSpec& spec, SsdPlan plan, FilledStores& filled) {
  const Model large = BuildModel(spec);
  const Model small = BuildModel(ScaledDown(spec, 0.1));
  plan.write_buffer_bytes = kWriteBufferBytes;
  RequireMemory(NeedsOf(large, plan).memory);
  // The fill is shared, so it is made with the usual buffers.
  const SsdConfig ssd = filled.Placed(large.config, OurConfig(large, plan));
  SsdConfig usual = ssd;
  usual.store.write_buffer_bytes = OurConfig(large, {}).store.write_buffer_bytes;
  FillStore(large.config, usual);

  const ScratchFolder scratch(filled.ssd_dir());
  SsdConfig small_ssd = ssd;
  small_ssd.store.directory = scratch.path() / "small";
  MemoryOf(small, small_ssd);  // pays for what a process allocates only once
  const double small_bytes = MemoryOf(small, small_ssd);
  const double large_bytes = MemoryOf(large, ssd);
  const double per_row =
      (large_bytes - small_bytes) / static_cast<double>(large.TotalRows() - small.TotalRows());
  return SsdStepRow(large, plan, filled, [=](const StepResult& /*result*/, Counters& counters) {
    counters["memory_bytes"] = large_bytes;
    counters["tenth_memory_bytes"] = small_bytes;
    counters["memory_bytes_per_row"] = per_row;
  });
}

}  // namespace recperf::bench
