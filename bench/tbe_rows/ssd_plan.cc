#include "bench/tbe_rows/ssd_plan.h"

#include <algorithm>
#include <cmath>

#include "bench/harness/machine.h"
#include "lib/core/text.h"
#include "lib/tbe/cached_rows.h"
#include "lib/tbe/names.h"
#include "lib/tbe/row_layout.h"

namespace recperf::bench {
namespace {

// A cached row's key, place in the hash table and place in the order of eviction.
constexpr int64_t kDirectoryBytes = 72;

int64_t ShareOf(int64_t rows, double share) {
  return std::llround(share * static_cast<double>(rows));
}

int64_t AllStateBytes(const TbeConfig& config) {
  int64_t bytes = 0;
  for (const TableConfig& table : config.tables) {
    bytes += table.rows * TableLayout(table, config.optimizer).state_bytes;
  }
  return bytes;
}

int64_t AllStoredBytes(const TbeConfig& config, const RowLayout& layout) {
  int64_t bytes = 0;
  for (int64_t t = 0; t < std::ssize(config.tables); ++t)
    bytes += config.tables[t].rows * layout.stored_bytes(t);
  return bytes;
}

SsdConfig WithStore(const Model& model, const SsdPlan& plan, const StoreOptions& store) {
  SsdConfig ssd{.store = store};
  // An eighth of the data is meant for stores of a benchmark's size.
  ssd.store.write_buffer_bytes =
      plan.write_buffer_bytes > 0
          ? plan.write_buffer_bytes
          : std::min(store.write_buffer_bytes, StoreOptions().write_buffer_bytes);
  ssd.cache_rows = std::max<int64_t>(ShareOf(model.TotalRows(), plan.cache_share), 1);
  ssd.host_tier_rows = ShareOf(model.TotalRows(), plan.host_tier_share);
  ssd.enable_optimizer_offloading = plan.offloading;
  return ssd;
}

}  // namespace

std::string PlanName(const SsdPlan& plan) {
  return StrFormat("store:{}/offload:{}", Name(plan.store), plan.offloading ? "on" : "off");
}

SsdConfig OurConfig(const Model& model, const SsdPlan& plan) {
  SsdConfig ssd = WithStore(model, plan, OurStore({}, model.WeightBytes(), plan.store));
  if (plan.shards > 0) ssd.store.shards = plan.shards;
  if (plan.io_threads > 0) ssd.store.io_threads = plan.io_threads;
  ssd.prefetch_depth = plan.depth;
  ssd.cache_policy = plan.policy;
  return ssd;
}

SsdConfig FbgemmConfig(const Model& model, const SsdPlan& plan, int64_t shards) {
  SsdConfig ssd = WithStore(model, plan, FbgemmStore({}, model.WeightBytes(), shards));
  ssd.prefetch_depth = 1;
  ssd.cache_policy = CachePolicy::kLru;
  ssd.write_back = WriteBack::kEveryVictim;
  ssd.pad_rows = true;
  return ssd;
}

int64_t Footprint::DiskToRun() const { return 2 * data + std::min(3 * data, int64_t{8} << 30); }

int64_t Footprint::DiskToTrain(StoreKind store) const {
  return (store == StoreKind::kRocksDb ? 5 : 4) * data;
}

Footprint FootprintOf(const TbeConfig& config, const SsdConfig& ssd) {
  const RowLayout layout(config, ssd);
  const int64_t rows = Model{.config = config}.TotalRows();
  const int64_t state = ssd.enable_optimizer_offloading ? 0 : AllStateBytes(config);
  const int64_t cached = ssd.cache_rows + ssd.host_tier_rows;
  return {.cache = internal::MostBytesOfRows(config, layout.slot_bytes(), cached) +
                   cached * kDirectoryBytes,
          .state = state,
          .index = rows * (ssd.store.kind == StoreKind::kDirect ? 24 : 8),
          .buffers = ssd.store.write_buffer_bytes,
          // A checkpoint saves state that is not offloaded too.
          .data = AllStoredBytes(config, layout) + state};
}

int64_t MeanRowBytes(const TbeConfig& config, const SsdConfig& ssd) {
  return AllStoredBytes(config, RowLayout(config, ssd)) / Model{.config = config}.TotalRows();
}

int64_t DenseBytes(const TbeConfig& config) {
  return Model{.config = config}.WeightBytes() + AllStateBytes(config);
}

bool DenseCopyFits(const Model& model) {
  static const int64_t kAvailable = AvailableMemory();
  return DenseBytes(model.config) <= kAvailable / 3;
}

Needs NeedsOf(const Model& model, const SsdPlan& plan) {
  const SsdConfig ssd = OurConfig(model, plan);
  const Footprint footprint = FootprintOf(model.config, ssd);
  const int64_t sides = plan.baseline ? 3 : 1;  // the baseline runs tuned, and with its defaults
  // Batches in flight may exceed the cache, and their victims are copied.
  const int64_t in_flight =
      (plan.depth + 2) * model.most_ids * RowLayout(model.config, ssd).cached_bytes();
  return {
      .memory = sides * (footprint.memory() + in_flight) +
                (DenseCopyFits(model) ? DenseBytes(model.config) : 2 * in_flight),
      .disk = footprint.DiskToRun() +
              (sides - 1) * FootprintOf(model.config, FbgemmConfig(model, plan, 1)).DiskToRun() +
              (plan.ceiling ? std::min(footprint.data, kMostRawDiskBytes) : 0)};
}

}  // namespace recperf::bench
