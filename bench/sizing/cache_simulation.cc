#include "bench/sizing/cache_simulation.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <deque>
#include <memory>
#include <utility>

#include "bench/workload/random.h"
#include "lib/cache/directory.h"
#include "lib/core/arithmetic.h"

namespace recperf::bench {
namespace {

using internal::Admission;
using internal::CacheDirectory;
using internal::IdRun;

// A sampled cache has up to so many rows. Its misses then scatter by well under a percent.
constexpr int64_t kSampledRows = 1 << 16;
// The frequency policy settles slowly, and halves its counts once in 32 such fills.
constexpr int64_t kWarmingFills = 64;
constexpr int64_t kCountedFills = 32;
constexpr int64_t kLeastCountedRows = 1'000'000;
// Of the ids that a cache takes in, and of those that are drawn for it. Each is a few seconds.
constexpr double kMostSampledIds = 40e6;
constexpr double kMostDrawnIds = 400e6;
// What a step costs however small it is, in ids.
constexpr int64_t kIdsPerStep = 32;

using IdsByFeature = std::vector<std::vector<int64_t>>;

int64_t CeilDiv(int64_t value, int64_t step) { return RoundUp(value, step) / step; }

uint64_t HashOf(int64_t table, int64_t id) { return Random(id + (table << 48)).Next(); }

std::vector<IdRun> RunsOf(const Model& model, const Batch& batch) {
  const size_t bags = (batch.offsets.size() - 1) / model.features();
  std::vector<IdRun> runs;
  for (size_t f = 0; f < model.features(); ++f) {
    const int64_t first = batch.offsets[f * bags];
    runs.push_back({static_cast<int64_t>(model.TableOf(f)),
                    std::span(batch.ids).subspan(first, batch.offsets[(f + 1) * bags] - first)});
  }
  return runs;
}

// Counted on whole batches, because a sample would have too many of the hottest ids or too few.
double DistinctRowsPerStep(const Model& model) {
  const int64_t steps = RoundUp(std::clamp<int64_t>(4'000'000 / model.ids_per_batch, 2, 10'000),
                                std::max<int64_t>(model.period, 1));
  const BatchStream next = model.stream(0);
  CacheDirectory directory({.rows = 1});
  double rows = 0;
  for (int64_t step = 0; step < steps; ++step) {
    const Batch batch = next();
    const Admission admission = directory.Admit(RunsOf(model, batch));
    rows += static_cast<double>(admission.pinned.size());
    directory.Release(admission.pinned);
  }
  return rows / static_cast<double>(steps);
}

class SampledCache {
 public:
  SampledCache(const Model& model, SsdPlan plan)
      : model_(model),
        ssd_(OurConfig(model, plan)),
        one_in_(CeilDiv(ssd_.cache_rows, kSampledRows)),
        slots_(Sampled(ssd_.cache_rows + ssd_.host_tier_rows)),
        directory_({.rows = Sampled(ssd_.cache_rows),
                    .policy = ssd_.cache_policy,
                    .host_tier_rows = Sampled(ssd_.host_tier_rows)}) {
    for (const StoreKind store : {StoreKind::kRocksDb, StoreKind::kDirect}) {
      plan.store = store;
      buffered_[store] = Sampled(std::llround(BufferedRows(model.config, OurConfig(model, plan))));
      most_buffered_ = std::max(most_buffered_, buffered_[store]);
    }
    if (ssd_.cache_rows >= model.TotalRows()) phase_ = Phase::kDone;
    StartCounting();
  }

  int64_t one_in() const { return one_in_; }
  bool done() const { return phase_ == Phase::kDone; }

  // The sampled ids of so many steps, for which so many ids were drawn.
  void Train(const IdsByFeature& ids, int64_t steps, int64_t drawn) {
    std::vector<IdRun> runs;
    for (size_t f = 0; f < ids.size(); ++f) {
      runs.push_back({static_cast<int64_t>(model_.TableOf(f)), ids[f]});
      sampled_ids_ += std::ssize(ids[f]) + 1;
    }
    sampled_ids_ += kIdsPerStep;
    drawn_ids_ += drawn;
    Admission admission = directory_.Admit(runs);
    Count(admission);
    steps_ += steps;
    in_flight_.push_back(std::move(admission.pinned));
    if (std::ssize(in_flight_) > ssd_.prefetch_depth) {
      directory_.MarkDirty(in_flight_.front());
      directory_.Release(in_flight_.front());
      in_flight_.pop_front();
    }
    // A log's batches differ, so it counts in whole passes.
    if (model_.period == 0 || steps_ % model_.period == 0) Advance();
  }

  CacheTraffic PerStep(double distinct_rows) const {
    CacheTraffic traffic = counts_;
    const double factor =
        static_cast<double>(one_in_) / static_cast<double>(std::max<int64_t>(steps_, 1));
    traffic.rows = one_in_ == 1 && steps_ > 0 ? traffic.rows * factor : distinct_rows;
    traffic.misses = std::min(traffic.misses * factor, traffic.rows);
    traffic.write_backs *= factor;
    for (double& reads : traffic.store_reads) reads *= factor;
    for (auto& [store, reads] : traffic.disk_reads) reads *= factor;
    traffic.filled = steps_ == 0 || loaded_ >= slots_;
    return traffic;
  }

 private:
  enum class Phase { kWarming, kCounting, kDone };

  int64_t Sampled(int64_t rows) const { return (rows + one_in_ / 2) / one_in_; }

  void StartCounting() {
    counts_ = {.store_reads = std::vector<double>(model_.config.tables.size())};
    for (const auto& [store, rows] : buffered_) counts_.disk_reads[store] = 0;
    steps_ = 0;
  }

  void Count(const Admission& admission) {
    counts_.rows += static_cast<double>(admission.pinned.size());
    counts_.misses +=
        static_cast<double>(admission.fills.keys.size() + admission.promotions.slots.size());
    loaded_ += std::ssize(admission.fills.keys);
    for (const RowKey key : admission.fills.keys) {
      ++counts_.store_reads[key.table];
      const auto found = written_at_.find(HashOf(key.table, key.id));
      for (const auto& [store, rows] : buffered_) {
        if (found == written_at_.end() || written_ - found->second >= rows)
          ++counts_.disk_reads[store];
      }
    }
    for (const internal::Moves* moves : {&admission.write_backs, &admission.tier_write_backs}) {
      for (const RowKey key : moves->keys) written_at_[HashOf(key.table, key.id)] = ++written_;
      counts_.write_backs += static_cast<double>(moves->keys.size());
    }
    if (std::ssize(written_at_) > 2 * most_buffered_ + kSampledRows) {
      erase_if(written_at_, [this](auto& row) { return written_ - row.second >= most_buffered_; });
    }
  }

  void Advance() {
    const double spent = std::max(static_cast<double>(sampled_ids_) / kMostSampledIds,
                                  static_cast<double>(drawn_ids_) / kMostDrawnIds);
    const auto used = static_cast<int64_t>(counts_.rows);
    const bool log_is_cached =
        model_.period > 0 && std::exchange(loaded_before_, loaded_) == loaded_;
    if (phase_ == Phase::kWarming) {
      const bool warm = loaded_ >= 2 * slots_ + most_buffered_ && used >= kWarmingFills * slots_;
      if (!warm && !log_is_cached && spent < 0.75) return;
      phase_ = Phase::kCounting;
      StartCounting();
    } else if (used >= std::max(kCountedFills * slots_, kLeastCountedRows) || log_is_cached ||
               spent >= 1) {
      phase_ = Phase::kDone;
    }
  }

  const Model& model_;
  const SsdConfig ssd_;
  const int64_t one_in_;
  const int64_t slots_;
  CacheDirectory directory_;
  std::deque<std::vector<int32_t>> in_flight_;

  std::map<StoreKind, int64_t> buffered_;
  int64_t most_buffered_ = 0;
  boost::unordered_flat_map<uint64_t, int64_t> written_at_;
  int64_t written_ = 0;

  Phase phase_ = Phase::kWarming;
  CacheTraffic counts_;  // of this phase
  int64_t steps_ = 0;    // likewise
  int64_t loaded_ = 0;
  int64_t loaded_before_ = -1;  // a pass ago
  int64_t sampled_ids_ = 0;
  int64_t drawn_ids_ = 0;
};

// Draws only the sample, so the time does not grow with the model.
void RunOnDrawnSample(const ModelSpec& spec, const Model& model, SampledCache& cache) {
  // Steps with hardly any sampled id are joined. They are still tiny beside the cache.
  constexpr int64_t kLeastIds = 256;
  const int64_t one_in = cache.one_in();
  const int64_t steps = one_in == 1 ? 1 : CeilDiv(kLeastIds * one_in, model.ids_per_batch);
  std::vector<std::unique_ptr<IdGenerator>> generators;
  generators.reserve(spec.tables.size());
  for (const TableSpec& table : spec.tables) {
    generators.push_back(
        table.ids.sample(table.table.rows, one_in, (spec.seed << 16) + generators.size()));
  }
  IdsByFeature ids(generators.size());
  std::vector<double> due(generators.size());
  while (!cache.done()) {
    for (size_t f = 0; f < ids.size(); ++f) {
      due[f] += std::round(spec.tables[f].bag_size * static_cast<double>(spec.batch_size)) *
                static_cast<double>(steps) / static_cast<double>(one_in);
      ids[f].resize(static_cast<size_t>(due[f]));
      due[f] -= static_cast<double>(ids[f].size());
      generators[f]->Fill(ids[f]);
    }
    cache.Train(ids, steps, /*drawn=*/0);
  }
}

// For logs, and for ids that depend on earlier ones. All caches share the stream.
void RunOnHashedSample(const Model& model, std::deque<SampledCache>& caches) {
  const BatchStream next = model.stream(0);
  IdsByFeature ids(model.features());
  std::vector<uint64_t> hashes;
  while (!std::ranges::all_of(caches, &SampledCache::done)) {
    const Batch batch = next();
    const std::vector<IdRun> runs = RunsOf(model, batch);
    hashes.clear();
    for (const IdRun& run : runs) {
      for (const int64_t id : run.ids) hashes.push_back(HashOf(run.table, id));
    }
    for (SampledCache& cache : caches) {
      if (cache.done()) continue;
      const uint64_t most = UINT64_MAX / cache.one_in();
      for (size_t f = 0, at = 0; f < runs.size(); ++f) {
        ids[f].clear();
        for (const int64_t id : runs[f].ids) {
          if (hashes[at++] <= most) ids[f].push_back(id);
        }
      }
      cache.Train(ids, /*steps=*/1, std::ssize(batch.ids));
    }
  }
}

}  // namespace

double BufferedRows(const TbeConfig& config, const SsdConfig& ssd) {
  const auto buffer = static_cast<double>(ssd.store.write_buffer_bytes);
  const auto row = static_cast<double>(MeanRowBytes(config, ssd));
  // RocksDB's buffer has one half full and the other filling, and takes 96 bytes for a key.
  return ssd.store.kind == StoreKind::kRocksDb ? 0.75 * buffer / (row + 96) : buffer / row;
}

std::vector<CacheTraffic> SimulateCaches(const ModelSpec& spec, const SsdPlan& plan,
                                         const std::vector<double>& cache_shares) {
  const Model model = BuildModel(spec);
  std::deque<SampledCache> caches;
  for (const double share : cache_shares) {
    SsdPlan sized = plan;
    sized.cache_share = share;
    caches.emplace_back(model, sized);
  }
  const auto can_sample = [](const TableSpec& table) { return table.ids.sample != nullptr; };
  if (!spec.log && spec.reuse == 0 && std::ranges::all_of(spec.tables, can_sample)) {
    for (SampledCache& cache : caches) RunOnDrawnSample(spec, model, cache);
  } else {
    RunOnHashedSample(model, caches);
  }
  const double distinct_rows = DistinctRowsPerStep(model);
  std::vector<CacheTraffic> traffic;
  traffic.reserve(caches.size());
  for (const SampledCache& cache : caches) traffic.push_back(cache.PerStep(distinct_rows));
  return traffic;
}

}  // namespace recperf::bench
