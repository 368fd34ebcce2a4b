#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <optional>
#include <utility>

#include "bench/harness/gpu_row.h"
#include "bench/harness/machine.h"
#include "bench/harness/raw_disk.h"
#include "bench/tbe_rows/fbgemm_shards.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/ssd_plan.h"
#include "bench/tbe_rows/trainer.h"
#include "lib/core/text.h"
#include "lib/support/scratch_folder.h"
#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

constexpr int64_t kCheckedSteps = 4;

// Ours and the baseline train on the same batches, on stores of their own.
class SsdStepSides : public Row {
 public:
  SsdStepSides(const Model& model, const SsdPlan& plan, FilledStores& filled, OnReport on_report)
      : model_(model),
        plan_(plan),
        ssd_(filled.Placed(model.config, OurConfig(model, plan))),
        counted_(filled.io().counted),
        on_report_(std::move(on_report)),
        // A short log is timed in whole passes, because its batches differ in size.
        block_(model.period > 0 && model.period <= 64 ? model.period : plan.block),
        scratch_(filled.ssd_dir()),
        values_(model),
        reference_feed_(model, /*number=*/0, values_),
        ours_(model, ssd_, values_),
        io_mode_(ours_.tbe().store_stats().io_mode) {
    if (plan.baseline) {
      const auto placed = [&](int64_t shards) {
        return filled.Placed(model.config, FbgemmConfig(model, plan, shards));
      };
      shards_ = BestFbgemmShards(filled.ssd_dir(), model.TotalRows(),
                                 ours_.tbe().stored_row().bytes(), StoreUse::kReadsAndWrites);
      baseline_.emplace(model, placed(shards_), values_);
      if (shards_ != kFbgemmShards) defaults_.emplace(model, placed(kFbgemmShards), values_);
    }
    if (plan.ceiling) {
      disk_.emplace(scratch_.path(), std::min(model.WeightBytes(), kMostRawDiskBytes),
                    MeanRowBytes(model.config, ssd_));
    }
    if (DenseCopyFits(model)) {
      reference_ = std::make_unique<DenseTbe>(model.config);
    } else {
      // It makes rows as they are first used, and has room for all that the check uses.
      reference_ = std::make_unique<SsdTbe>(
          model.config, SsdConfig{.store = {.directory = scratch_.path() / "reference"},
                                  .cache_rows = kCheckedSteps * model.most_ids,
                                  .enable_optimizer_offloading = true});
    }
  }

  RowInfo Info() const override {
    const std::string tier =
        ssd_.host_tier_rows > 0 ? StrFormat(", host tier {}", ssd_.host_tier_rows) : "";
    return {
        .ours = StrFormat("{}, {} rows, {} cache of {}{}, depth {}, {}{}", model_.ids,
                          model_.TotalRows(), Name(ssd_.cache_policy), ssd_.cache_rows, tier,
                          ssd_.prefetch_depth, io_mode_, caveats_),
        .baseline =
            !baseline_
                ? ""
                : StrFormat(
                      "FBGEMM's design, rebuilt (its RocksDB options, {} shards by trial, LRU{}, "
                      "depth 1, every victim written back{}{})",
                      shards_,
                      ssd_.cache_policy == CachePolicy::kLru
                          ? ""
                          : StrFormat(" against our {} policy", Name(ssd_.cache_policy)),
                      MeanRowBytes(model_.config, ssd_) < ours_.tbe().stored_row().bytes()
                          ? ", rows padded to the widest"
                          : "",
                      model_.config.tables[0].expire_after_steps ? ", with our expiry" : ""),
        .ceiling = !disk_                  ? ""
                   : DenseCopyFits(model_) ? "the larger of the raw I/O time and the in-memory step"
                                           : "the raw I/O time",
        .items = model_.ids_per_batch,
        .block = block_,
        .defaults = baseline_ ? StrFormat("{} shards", kFbgemmShards) : ""};
  }

  // Later batches read rows that earlier ones evicted.
  void Check() override {
    std::vector<at::Tensor> expected;
    for (const TensorBatch& batch : reference_feed_.Draw(kCheckedSteps)) {
      expected.push_back(ReferenceStep(batch));
    }
    for (Trainer* trainer : Trainers()) {
      trainer->Prepare(kCheckedSteps);
      trainer->Run([&](size_t step, const at::Tensor& output) {
        Require(output.equal(expected[step]), "an output differs from that of the TBE in memory");
      });
      if (plan_.phase == Phase::kCold) RequireDeviceReads(*trainer);
      RequireSameRows(trainer->tbe(), *reference_, 0,
                      reference_feed_.batches()[0].table_indices[0].slice(0, 0, 256).cpu());
    }
    if (!disk_ || !DenseCopyFits(model_)) reference_.reset();
    WarmUp();
    if (disk_) TuneRawDisk();
    if (baseline_ && plan_.phase == Phase::kCold) {
      Require(ours_.tbe().stats().peak_cache_rows <= baseline_->tbe().stats().peak_cache_rows,
              "our side has had more rows in memory than the baseline");
    }
  }

  // Per step, over one block.
  Counters Count() override {
    const SsdStats before = ours_.tbe().stats();
    Counters counters = CountPerIteration(*this, block_);
    const SsdStats after = ours_.tbe().stats();
    for (Trainer* trainer : Baselines()) {
      trainer->Prepare(block_);
      // A cold step's batches are independent of each other, so a warm cache may pass them over.
      if (plan_.phase != Phase::kCold) trainer->Run();
    }
    const auto since = [&](int64_t SsdStats::* count) {
      return static_cast<double>(after.*count - before.*count);
    };
    const double misses = since(&SsdStats::store_reads) + since(&SsdStats::host_tier_hits);
    const double hits = since(&SsdStats::cache_hits);
    counters["store_reads"] = since(&SsdStats::store_reads) / static_cast<double>(block_);
    counters["store_writes"] = since(&SsdStats::store_writes) / static_cast<double>(block_);
    counters["hit_rate"] = hit_rate_ = hits / std::max(hits + misses, 1.0);
    return counters;
  }

  void Prepare(Side side, int64_t iterations) override {
    if (side == Side::kOurs) ours_.Prepare(iterations);
    if (side == Side::kBaseline) baseline_->Prepare(iterations);
    if (side == Side::kCeiling && reference_) reference_feed_.Draw(iterations);
  }

  void Run(Side side, int64_t iterations) override { Time(side, iterations); }

  double Time(Side side, int64_t iterations) override {
    if (side == Side::kBaseline) return baseline_->Run();
    if (side == Side::kCeiling) return std::max(InMemorySeconds(), RawIoSeconds(iterations));
    const double seconds = ours_.Run();
    seconds_ += seconds;
    timed_steps_ += iterations;
    return seconds;
  }

  std::optional<double> TimeDefaults(int64_t iterations) override {
    return defaults_ ? std::optional(Advance(*defaults_, iterations)) : std::nullopt;
  }

  Counters Report() override {
    Counters counters = ours_.TakeCounters();
    Counters baseline = baseline_ ? baseline_->TakeCounters() : Counters();
    if (counters.empty()) return counters;
    for (Counters* side : {&counters, &baseline}) {
      if (plan_.phase == Phase::kSteady && counted_ && !side->empty() &&
          side->at("row_write_bytes") > 0) {
        (*side)["write_amplification"] =
            side->at("device_write_bytes") / side->at("row_write_bytes");
      }
      if (!counted_) std::erase_if(*side, [](auto& c) { return c.first.starts_with("device_"); });
    }
    for (const char* name : {"device_read_bytes", "device_write_bytes", "write_amplification",
                             "peak_memory_bytes", "peak_cache_rows", "step_p99_seconds"}) {
      if (baseline.contains(name)) counters[std::string("baseline_") + name] = baseline[name];
    }
    if (model_.period > 0) {
      counters["log_passes"] =
          static_cast<double>(ours_.tbe().steps()) / static_cast<double>(model_.period);
    }
    const double step_seconds =
        std::exchange(seconds_, 0) / static_cast<double>(std::exchange(timed_steps_, 0));
    if (on_report_) on_report_({step_seconds, hit_rate_, caveats_}, counters);
    return counters;
  }

 private:
  std::vector<Trainer*> Baselines() {
    std::vector<Trainer*> trainers;
    if (baseline_) trainers.push_back(&*baseline_);
    if (defaults_) trainers.push_back(&*defaults_);
    return trainers;
  }

  std::vector<Trainer*> Trainers() {
    std::vector<Trainer*> trainers = Baselines();
    trainers.insert(trainers.begin(), &ours_);
    return trainers;
  }

  static double Advance(Trainer& trainer, int64_t steps) {
    trainer.Prepare(steps);
    return trainer.Run();
  }

  at::Tensor ReferenceStep(const TensorBatch& batch) {
    at::Tensor output = reference_->Forward(batch.indices, batch.offsets, batch.sample_weights);
    reference_->Backward(batch.grad_output);
    return output;
  }

  // The first step reads at least its share of the rows, and finds none in a write buffer.
  void RequireDeviceReads(const Trainer& trainer) const {
    int64_t narrowest = INT64_MAX;
    for (int64_t t = 0; t < std::ssize(model_.config.tables); ++t)
      narrowest = std::min(narrowest, trainer.tbe().stored_row_bytes(t));
    const int64_t wanted = trainer.tbe().stats().store_reads * narrowest / kCheckedSteps;
    Require(!counted_ || trainer.meter().read_bytes() >= wanted,
            StrFormat("cold rows of {} bytes made the device read only {}", wanted,
                      trainer.meter().read_bytes()));
  }

  // Counts decide when it ends, so that a seed always gives the same exact counters.
  void WarmUp() {
    const SsdTbe& tbe = ours_.tbe();
    const bool steady = plan_.phase == Phase::kSteady;
    const int64_t cached = std::min(ssd_.cache_rows + ssd_.host_tier_rows, model_.TotalRows());
    const auto rewritten = [&] { return tbe.stats().store_writes >= model_.TotalRows(); };
    const auto warm = [&] {
      return tbe.stats().store_reads >= 2 * cached && (!steady || rewritten());
    };
    const int64_t most_steps = plan_.warm_up_steps.value_or(steady ? 512 : 64);
    while (tbe.steps() < most_steps && (plan_.warm_up_steps || !warm())) {
      const int64_t steps = std::min(plan_.block, most_steps - tbe.steps());
      for (Trainer* trainer : Trainers()) Advance(*trainer, steps);
    }
    // Three blocks then rewrite the store once more.
    if (steady && (model_.period == 0 || model_.period > 64)) {
      block_ = std::clamp<int64_t>(tbe.steps() / 3, block_, 256);
    }
    if (!counted_) caveats_ += ", NOT on a block device";
    if (tbe.stats().store_reads < cached) {
      caveats_ += ", the cache never filled";
    } else if (steady && !rewritten()) {
      caveats_ += ", compaction not yet steady";
    }
  }

  double InMemorySeconds() {
    if (!reference_) return 0;
    return SecondsOf([&] {
      for (const TensorBatch& batch : reference_feed_.batches()) ReferenceStep(batch);
    });
  }

  // The disk can fetch a step's rows at random places, or in requests like the store's own, which
  // are fewer if its rows lie close together. The ceiling takes the faster way.
  void TuneRawDisk() {
    const Trainer::Traffic& last = ours_.last_traffic();
    disk_->ChooseGap(last.file_reads / last.steps);
    disk_->ChooseWriters(last.written_bytes);
    const auto seconds = [this](bool like_store) {
      const auto once = [&] { return SecondsOf([&] { RawReadStep(like_store); }); };
      return std::min(once(), once());
    };
    read_like_store_ = seconds(true) < seconds(false);
  }

  // As in a step of our last block, without the rows that it found in its write buffers.
  void RawReadStep(bool like_store) {
    const Trainer::Traffic& last = ours_.last_traffic();
    like_store ? disk_->ReadRequests(last.read_requests / last.steps, last.read_bytes / last.steps)
               : disk_->ReadBatch(last.file_reads / last.steps);
  }

  // The disk may read and write at once.
  double RawIoSeconds(int64_t steps) {
    const Trainer::Traffic& last = ours_.last_traffic();
    return SecondsOf([&] {
      auto writing = std::async(std::launch::async, [&] {
        disk_->WriteSequential(last.written_bytes * steps / last.steps);
      });
      for (int64_t step = 0; step < steps; ++step) RawReadStep(read_like_store_);
      writing.get();
    });
  }

  const Model model_;
  const SsdPlan plan_;
  const SsdConfig ssd_;
  const bool counted_;
  const OnReport on_report_;
  int64_t block_;
  const ScratchFolder scratch_;
  const StepValues values_;
  Feed reference_feed_;
  Trainer ours_;
  const std::string io_mode_;
  int64_t shards_ = kFbgemmShards;
  std::optional<Trainer> baseline_;
  std::optional<Trainer> defaults_;  // none if the baseline has them
  std::optional<RawDisk> disk_;
  std::unique_ptr<Tbe> reference_;

  std::string caveats_;
  bool read_like_store_ = false;
  double hit_rate_ = 0;
  double seconds_ = 0;
  int64_t timed_steps_ = 0;
};

}  // namespace

std::unique_ptr<Row> SsdStepRow(const Model& model, const SsdPlan& plan, FilledStores& filled,
                                OnReport on_report) {
  RequireMemory(NeedsOf(model, plan).memory);
  const auto gpu = static_cast<int>(model.config.gpu);
  auto row = std::make_unique<SsdStepSides>(model, plan, filled, std::move(on_report));
  if (gpu < 0) return row;
  return OnGpu(std::move(row), gpu, /*hold=*/false);
}

}  // namespace recperf::bench
