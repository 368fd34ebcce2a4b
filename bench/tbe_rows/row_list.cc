#include "bench/tbe_rows/row_list.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <thread>
#include <tuple>
#include <utility>

#include "bench/sizing/user_model.h"
#include "bench/tbe_rows/ssd_plan.h"
#include "lib/core/text.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

constexpr ModelShape kLargeLookup{
    .tables = 1, .rows = 4'000'000, .dim = 128, .batch_size = 2048, .bag_size = 20};
// Only such a batch hides a GPU's launch.
constexpr ModelShape kLargeBatch{
    .tables = 1, .rows = 4'000'000, .dim = 128, .batch_size = 65'536, .bag_size = 20};
// The workload for which NVIDIA's recsys-examples publishes FBGEMM's times on an H100.
constexpr ModelShape kUnpooled{
    .tables = 10, .rows = 1'677'721, .dim = 128, .batch_size = 104'857, .bag_size = 1};
constexpr double kUnpooledAlpha = 1.05;
// The default of FBGEMM's SSD training benchmark.
constexpr ModelShape kDefaultTraining{
    .tables = 32, .rows = 100'000, .dim = 128, .batch_size = 512, .bag_size = 20};
// A quarter of it: with Adam, three sides of the whole would take 13 GB.
constexpr ModelShape kSweptTraining{
    .tables = 8, .rows = 100'000, .dim = 128, .batch_size = 512, .bag_size = 20};
// The full preset's cold step with an eighth of its rows and of its ids.
constexpr ModelShape kSweptSteps{
    .tables = 4, .rows = 62'500, .dim = 128, .batch_size = 128, .bag_size = 20};
constexpr ModelShape kRealTables{
    .tables = 4, .rows = 250'000, .dim = 128, .batch_size = 128, .bag_size = 20};
// A path's batch has a sixteenth of the rows.
constexpr ModelShape kPathTable{
    .tables = 1, .rows = 1 << 17, .dim = 128, .batch_size = 512, .bag_size = 16};

constexpr OptimizerKind kOptimizers[] = {OptimizerKind::kSgd, OptimizerKind::kPartialRowwiseAdam,
                                         OptimizerKind::kAdam, OptimizerKind::kAdagrad,
                                         OptimizerKind::kRowwiseAdagrad};

IdKind MetaIds() { return ReuseIds("ids with the reuse of Meta's 2021 trace", MetaReuse2021()); }

ModelSpec WithPrecision(ModelSpec spec, Precision precision) {
  for (TableSpec& table : spec.tables) table.table.precision = precision;
  return spec;
}

ModelSpec WithOptimizer(ModelSpec spec, OptimizerKind kind) {
  spec.optimizer.kind = kind;
  return spec;
}

}  // namespace

int64_t RowAdder::Scaled(int64_t count, int64_t least) const {
  return std::max<int64_t>(std::llround(scale_ * static_cast<double>(count)), least);
}

ModelSpec RowAdder::Spec(const ModelShape& shape, const IdKind& ids) const {
  ModelSpec spec = GeneratedSpec({shape.tables, Scaled(shape.rows, 256), shape.dim,
                                  Scaled(shape.batch_size, 1), shape.bag_size},
                                 ids, options_.seed);
  spec.scale = static_cast<double>(spec.tables[0].table.rows) / static_cast<double>(shape.rows);
  spec.gpu = options_.gpu;
  return spec;
}

SsdPlan RowAdder::Sides(SsdPlan plan) const {
  plan.baseline &= options_.baselines;
  // A step's ceiling is the larger of two times, which one pair of GPU events cannot measure.
  plan.ceiling &= options_.baselines && options_.gpu < 0;
  return plan;
}

void RowAdder::AddDense(const std::string& name, const ModelSpec& spec, DenseJob job,
                        int64_t threads) {
  const Model model = BuildModel(spec);
  rows_.push_back({.name = "tbe/" + name,
                   .set_up = [=, options = options_] { return DenseRow(model, job, options); },
                   .threads = threads,
                   .on_gpu = threads == 0 && job != DenseJob::kLookupOnSmallPages,
                   .needs = {.memory = DenseRowMemory(model, options_)}});
}

void RowAdder::AddStep(const std::string& name, const ModelSpec& spec, SsdPlan plan,
                       const std::string& suffix, const OnReport& on_report) {
  const Model model = BuildModel(spec);
  plan = Sides(plan);
  rows_.push_back(
      {.name = StrFormat("ssd_tbe/step/{}/{}{}", name, PlanName(plan), suffix),
       .set_up = [=, &filled = filled_] { return SsdStepRow(model, plan, filled, on_report); },
       .on_gpu = true,
       .needs = NeedsOf(model, plan),
       .uses_disk = true});
}

// Benchmarks that can share a fill follow one another.
void RowAdder::AddPreset(const std::vector<StoreKind>& stores, double scale, int64_t stored_rows) {
  scale_ = scale;
  stored_rows_ = stored_rows > 0 ? stored_rows : options_.full ? 2'000'000 : 500'000;
  const size_t first = rows_.size();
  AddDenseRows();
  if (options_.full) {
    AddGpuSizedRows();
    AddDenseSweeps();
  }
  AddStoreRows(stores);
  AddHeadlineSteps(stores);
  AddPaths(options_.full ? stores : std::vector{stores.front()});
  if (options_.full) {
    AddSsdSweeps(stores.back());
    for (const StoreKind store : stores) {
      AddStep("steady", Spec(kSweptSteps, ZipfIds(kHeadlineAlpha)),
              {.store = store, .phase = Phase::kSteady});
    }
    for (const StoreKind store : stores) AddRealTables(store);
  }
  for (size_t i = first; scale < 1 && i < rows_.size(); ++i) {
    rows_[i].name += StrFormat("/scale:{}", scale);
  }
}

void RowAdder::AddDenseRows() {
  const ModelSpec large = Spec(kLargeLookup, UniformIds());
  AddDense("lookup/large", large, DenseJob::kLookup);
  AddDense("lookup/small_pages", large, DenseJob::kLookupOnSmallPages);
  AddDense("train/default", Spec(kDefaultTraining, UniformIds()), DenseJob::kTrain);
}

void RowAdder::AddGpuSizedRows() {
  AddDense("lookup/large_batch", Spec(kLargeBatch, UniformIds()), DenseJob::kLookup);
  ModelSpec unpooled = Spec(kUnpooled, ZipfIds(kUnpooledAlpha));
  for (TableSpec& table : unpooled.tables) table.table.pooling = Pooling::kNone;
  AddDense("train/unpooled", WithOptimizer(unpooled, OptimizerKind::kSgd), DenseJob::kTrain);
  AddDense("train/unpooled/optimizer:adam", WithOptimizer(unpooled, OptimizerKind::kAdam),
           DenseJob::kTrain);
}

void RowAdder::AddDenseSweeps() {
  const ModelSpec large = Spec(kLargeLookup, UniformIds());
  const ModelSpec training = Spec(kSweptTraining, UniformIds());
  AddDense("lookup/reuse", Spec(kLargeLookup, MetaIds()), DenseJob::kLookup);
  AddDense("lookup/zipf", Spec(kLargeLookup, ZipfIds(kHeadlineAlpha)), DenseJob::kLookup);
  AddDense("train/zipf", Spec(kDefaultTraining, ZipfIds(kHeadlineAlpha)), DenseJob::kTrain);
  for (const Precision precision : {Precision::kFloat16, Precision::kBFloat16}) {
    AddDense(StrFormat("lookup/by_dtype/dtype:{}", Name(precision)),
             WithPrecision(large, precision), DenseJob::kLookup);
    AddDense(StrFormat("train/by_dtype/dtype:{}", Name(precision)),
             WithPrecision(training, precision), DenseJob::kTrain);
  }
  for (const OptimizerKind kind : kOptimizers) {
    AddDense(StrFormat("train/by_optimizer/optimizer:{}", Name(kind)),
             WithOptimizer(training, kind), DenseJob::kTrain);
  }
  ModelSpec variable = training;
  for (size_t t = 0; t < variable.tables.size(); ++t) {
    // On each of four ranks, a quarter to seven quarters of its share.
    for (size_t rank = 0; rank < 4; ++rank) {
      const auto sixteenths = static_cast<int64_t>(1 + (t + 2 * rank) % 4 * 2);
      variable.tables[t].batch_sizes.push_back(
          Scaled(kSweptTraining.batch_size * sixteenths / 16, 1));
    }
  }
  AddDense("train/variable_batch", variable, DenseJob::kTrain);
  if (std::thread::hardware_concurrency() < 2) return;
  AddDense("lookup/large", large, DenseJob::kLookup, /*threads=*/2);
  AddDense("train/default", Spec(kDefaultTraining, UniformIds()), DenseJob::kTrain, /*threads=*/2);
}

void RowAdder::AddStoreRows(const std::vector<StoreKind>& stores) {
  // The store needs more rows than a batch reads.
  const int64_t rows = Scaled(stored_rows_, 1 << 14);
  const int64_t bytes = rows * 512;
  for (const auto& [name, job] : {std::pair{"read/cold", StoreJob::kReadCold},
                                  std::pair{"write/random", StoreJob::kWriteRandom}}) {
    const Needs needs{
        .memory = bytes / 2,
        .disk = StoreRowDisk(bytes, job == StoreJob::kWriteRandom, options_.baselines)};
    for (const StoreKind store : stores) {
      rows_.push_back(
          {.name = StrFormat("store/{}/store:{}", name, Name(store)),
           .set_up = [=, work = job, folder = filled_.ssd_dir(),
                      options = options_] { return StoreRow(rows, work, folder, options, store); },
           .needs = needs,
           .uses_disk = true});
    }
  }
}

void RowAdder::AddHeadlineSteps(const std::vector<StoreKind>& stores) {
  const ModelShape shape{
      .tables = 8, .rows = stored_rows_ / 8, .dim = 128, .batch_size = 512, .bag_size = 20};
  for (const StoreKind store : stores) {
    for (const bool offloading : {true, false}) {
      AddStep("cold", Spec(shape, ZipfIds(kHeadlineAlpha)),
              {.store = store, .offloading = offloading, .phase = Phase::kCold});
    }
  }
  if (!options_.full) return;
  for (const StoreKind store : stores) {
    AddStep("lookahead", Spec(shape, ZipfIds(kHeadlineAlpha)),
            {.store = store, .policy = CachePolicy::kLookahead, .phase = Phase::kCold});
  }
  AddStep("reuse", Spec(shape, MetaIds()), {.store = stores.front()});

  // Uniform ids and a small batch, so that both sizes fill the same cache and no more.
  const ModelSpec spec =
      Spec({shape.tables, shape.rows, shape.dim, 32, shape.bag_size}, UniformIds());
  for (const StoreKind store : stores) {
    for (const bool offloading : {true, false}) {
      const SsdPlan plan{.store = store,
                         .offloading = offloading,
                         .cache_share = 0.01,
                         .baseline = false,
                         .ceiling = false};
      rows_.push_back(
          {.name = "ssd_tbe/memory/tenfold/" + PlanName(plan),
           .set_up = [=, &filled = filled_] { return MemoryPerRowStep(spec, plan, filled); },
           .needs = NeedsOf(BuildModel(spec), plan),
           .uses_disk = true});
    }
  }
}

void RowAdder::AddPaths(const std::vector<StoreKind>& stores) {
  ModelSpec spec = Spec(kPathTable, UniformIds());
  int64_t& rows = spec.tables[0].table.rows;
  rows = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rows)));
  const Model model = BuildModel(spec);
  for (const StoreKind store : stores) {
    const SsdPlan plan = Sides({.store = store, .cache_share = 0.5, .baseline = false});
    for (const std::string& path : PathNames()) {
      rows_.push_back(
          {.name = StrFormat("ssd_tbe/path/{}/store:{}", path, Name(store)),
           .set_up = [=, &filled = filled_] { return PathRow(path, model, plan, filled); },
           .on_gpu = true,
           .needs = NeedsOf(model, plan),
           .uses_disk = true});
    }
  }
}

void RowAdder::AddRealTables(StoreKind store) {
  // As in real models, the more rows a table has, the narrower they are.
  ModelSpec mixed = Spec(kRealTables, ZipfIds(kHeadlineAlpha));
  for (const auto& [table, dim, fewer] :
       {std::tuple(0, 16, 1), {1, 16, 1}, {2, 64, 8}, {3, 256, 64}}) {
    mixed.tables[table].table.dim = dim;
    mixed.tables[table].table.rows /= fewer;
  }
  AddStep("mixed_widths", mixed, {.store = store, .block = 8});

  // An id is in use for 50 steps, and has long expired when it comes round after 500.
  const int64_t ids_per_step = Scaled(kRealTables.batch_size, 1) * kRealTables.bag_size;
  ModelSpec expiring = Spec(kRealTables, DriftingIds(0.1, 50 * ids_per_step));
  for (TableSpec& table : expiring.tables) table.table.expire_after_steps = 32;
  AddStep("expiring", expiring,
          {.store = store,
           .cache_share = 0.025,
           .policy = CachePolicy::kLru,
           .write_buffer_bytes = Scaled(8 << 20, 1),
           .warm_up_steps = 96,
           .block = 8});

  ModelSpec served = Spec(kRealTables, ZipfIds(kHeadlineAlpha));
  served.gpu = -1;
  const Model model = BuildModel(served);
  const SsdPlan plan{
      .store = store, .block = 8, .baseline = options_.baselines, .ceiling = options_.baselines};
  for (const auto precision : {QuantizedPrecision::kInt8, QuantizedPrecision::kInt4}) {
    rows_.push_back({.name = StrFormat("ssd_tbe/lookup/{}/store:{}", Name(precision), Name(store)),
                     .set_up =
                         [=, folder = filled_.ssd_dir()] {
                           return QuantizedRow(model, precision, plan, folder);
                         },
                     .needs = QuantizedNeeds(model),
                     .uses_disk = true});
  }
}

// They compare our settings with one another, so they have no other sides.
void RowAdder::AddSsdSweeps(StoreKind store) {
  const ModelSpec spec = Spec(kSweptSteps, ZipfIds(kHeadlineAlpha));
  const SsdPlan usual{.store = store, .block = 8, .baseline = false, .ceiling = false};
  const auto with = [&usual](auto SsdPlan::* setting, auto value) {
    SsdPlan plan = usual;
    plan.*setting = value;
    return plan;
  };
  for (const int64_t dim : {16, 256}) {
    ModelSpec wide = spec;
    for (TableSpec& table : wide.tables) table.table.dim = dim;
    AddStep("by_dim", wide, usual, StrFormat("/dim:{}", dim));
  }
  for (const OptimizerKind kind : kOptimizers) {
    for (const bool offloading : {true, false}) {
      AddStep("by_optimizer", WithOptimizer(spec, kind), with(&SsdPlan::offloading, offloading),
              StrFormat("/optimizer:{}", Name(kind)));
    }
  }
  AddStep("by_dim", spec, usual, "/dim:128");
  for (const CachePolicy policy : {CachePolicy::kLru, CachePolicy::kFrequency}) {
    for (const double share : {0.05, 0.2}) {
      SsdPlan plan = with(&SsdPlan::cache_share, share);
      plan.policy = policy;
      AddStep("by_cache", spec, plan, StrFormat("/policy:{}/share:{}", Name(policy), share));
    }
  }
  for (const int64_t depth : {0, 1, 2, 4}) {
    // The cache has room for five batches, so that no depth gets more memory than another.
    SsdPlan plan = with(&SsdPlan::depth, depth);
    plan.cache_share = 0.1;
    AddStep("by_depth", spec, plan, StrFormat("/depth:{}", depth));
  }
  for (const double alpha : {0.0, 0.8, kHeadlineAlpha, 1.3}) {
    AddStep("by_skew", Spec(kSweptSteps, alpha == 0 ? UniformIds() : ZipfIds(alpha)), usual,
            StrFormat("/zipf:{}", alpha));
  }
}

}  // namespace recperf::bench
