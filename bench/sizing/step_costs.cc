#include "bench/sizing/step_costs.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numeric>
#include <utility>

#include "bench/tbe_rows/trainer.h"
#include "lib/support/scratch_folder.h"
#include "lib/tbe/row_layout.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostRows = 1 << 22;
// That are trained on before the timing, and again in it.
constexpr int64_t kMostTrainedRows = 1 << 19;
constexpr int64_t kRounds = 6;

// Several batches take turns, so that their rows do not all stay in the processor's caches.
double SecondsPerHit(const Model& model, const SsdPlan& plan, const fs::path& folder) {
  constexpr int64_t kMostBytes = 512 << 20;
  constexpr double kSeconds = 0.5;
  SsdConfig ssd{.store = {.directory = folder / "hits"},
                .enable_optimizer_offloading = true,
                .cache_policy = plan.policy};
  const int64_t batch_bytes = model.most_ids * RowLayout(model.config, ssd).cached_bytes();
  const int64_t count = std::clamp<int64_t>(kMostBytes / batch_bytes, 1, 64);
  ssd.cache_rows = count * model.most_ids;
  SsdTbe tbe(model.config, ssd);
  Feed feed(model, /*number=*/0, StepValues(model));
  int64_t ids = 0;
  for (const TensorBatch& batch : feed.Draw(count)) ids += batch.indices.numel();
  const auto pass = [&] {
    return SecondsOf([&] {
      for (const TensorBatch& batch : feed.batches()) {
        tbe.Forward(batch.indices, batch.offsets, batch.sample_weights);
        tbe.Backward(batch.grad_output);
      }
      AwaitKernels(tbe);
    });
  };
  pass();
  double seconds = 0;
  int64_t passes = 0;
  for (; seconds < kSeconds; ++passes) seconds += pass();
  return seconds / static_cast<double>(std::max<int64_t>(passes * ids, 1));
}

// A table for each size of row, with its share of the misses. Ids are uniform, so nearly all miss.
ModelSpec MissingSpec(const ModelSpec& spec, const Model& model, const CacheTraffic& typical,
                      int64_t store_bytes) {
  std::map<std::pair<int64_t, Precision>, double> shares;
  const double misses = std::reduce(typical.store_reads.begin(), typical.store_reads.end());
  double row_bytes = 0;
  for (size_t t = 0; t < model.config.tables.size(); ++t) {
    const TableConfig& table = model.config.tables[t];
    const double share =
        misses > 0 ? typical.store_reads[t] / misses
                   : static_cast<double>(table.rows) / static_cast<double>(model.TotalRows());
    shares[{table.dim, table.precision}] += share;
    const TableLayout layout(table, spec.optimizer);
    row_bytes += share * static_cast<double>(layout.state_offset + layout.state_bytes);
  }
  const double rows = std::min({static_cast<double>(store_bytes) / row_bytes, double{kMostRows},
                                std::max(static_cast<double>(model.TotalRows()), 4096.0)});
  // More ids than that would lie close enough to be read together.
  const double ids = std::clamp(misses, std::min(256.0, rows / 64), rows / 64);
  ModelSpec missing{.batch_size = 16,
                    .seed = spec.seed,
                    .optimizer = spec.optimizer,
                    .stochastic_rounding = spec.stochastic_rounding,
                    .gpu = spec.gpu};
  for (const auto& [kind, share] : shares) {
    missing.tables.push_back({.table = {.rows = std::llround(std::ceil(share * rows)) + 1,
                                        .dim = kind.first,
                                        .precision = kind.second},
                              .bag_size = share * ids / static_cast<double>(missing.batch_size),
                              .ids = UniformIds()});
  }
  return missing;
}

// One store, which trains or only reads in blocks.
class MissTimer {
 public:
  MissTimer(const Model& model, const SsdConfig& ssd)
      : model_(model),
        ssd_(ssd),
        steps_(std::clamp<int64_t>(
            std::min(model.TotalRows(), kMostTrainedRows) / kRounds / model.ids_per_batch, 4, 96)),
        trainer_(model, ssd, StepValues(model)) {
    // So that the write buffers are full, and compaction is under way.
    for (int64_t round = 0; round < kRounds; ++round) Run(Job::kTrain);
    trainer_.TakeCounters();
    training_ = {};
  }

  void Round() {
    Run(Job::kTrain);
    Run(Job::kLookUp);
  }

  StepCosts Costs(double hit) {
    const Counters counters = trainer_.TakeCounters();
    const double written =
        std::max(counters.at("row_write_bytes"), counters.at("device_write_bytes"));
    const auto evicted = static_cast<double>(trainer_.tbe().stats().store_writes);
    const double on_disk = 1 - std::min(BufferedRows(model_.config, ssd_), evicted) /
                                   static_cast<double>(model_.TotalRows());
    // A block's first steps evict what the block before has left, so both kinds write.
    const double writes = std::max(training_.writes + reading_.writes, 1.0);
    const double extra_writes =
        training_.writes / training_.reads - reading_.writes / reading_.reads;
    const double extra_seconds =
        training_.seconds / training_.reads - reading_.seconds / reading_.reads;
    const double write_back = std::max(extra_seconds, 0.0) / std::max(extra_writes, 0.1);
    const double read = (training_.seconds - write_back * training_.writes) / training_.reads - hit;
    return {.hit = hit,
            .miss = std::max(read, 0.0) / std::max(on_disk, 0.5),
            .write_back = write_back,
            .written_bytes = written * static_cast<double>(2 * kRounds * steps_) / writes,
            .store_bytes = FootprintOf(model_.config, ssd_).data};
  }

 private:
  using Job = Trainer::Job;
  struct Totals {
    double seconds = 0;
    double reads = 0;
    double writes = 0;
  };

  void Run(Job job) {
    const SsdStats before = trainer_.tbe().stats();
    Totals& totals = job == Job::kTrain ? training_ : reading_;
    trainer_.Prepare(steps_, job);
    totals.seconds += trainer_.Run();
    const SsdStats after = trainer_.tbe().stats();
    totals.reads += static_cast<double>(after.store_reads - before.store_reads);
    totals.writes += static_cast<double>(after.store_writes - before.store_writes);
  }

  const Model& model_;
  const SsdConfig ssd_;
  const int64_t steps_;
  Trainer trainer_;
  Totals training_;
  Totals reading_;
};

}  // namespace

std::array<StepCosts, 2> MeasureCosts(const ModelSpec& spec, const SsdPlan& plan,
                                      const CacheTraffic& typical, int64_t store_bytes,
                                      const fs::path& ssd_dir) {
  const ScratchFolder scratch(ssd_dir);
  const Model model = BuildModel(spec);
  const double hit = SecondsPerHit(model, plan, scratch.path());

  const Model missing = BuildModel(MissingSpec(spec, model, typical, store_bytes));
  std::deque<MissTimer> timers;
  for (const bool offloading : {false, true}) {
    SsdConfig ssd = OurConfig(missing, plan);
    ssd.store.directory = scratch.path() / (offloading ? "on" : "off");
    ssd.enable_optimizer_offloading = offloading;
    ssd.cache_rows = (plan.depth + 1) * missing.most_ids;
    ssd.host_tier_rows = 0;
    RequireDisk(ssd_dir, FootprintOf(missing.config, ssd).DiskToRun());
    timers.emplace_back(missing, ssd);
  }
  for (int64_t round = 0; round < kRounds; ++round) {
    for (MissTimer& timer : timers) timer.Round();
  }
  return {timers[0].Costs(hit), timers[1].Costs(hit)};
}

}  // namespace recperf::bench
