#include <ATen/ATen.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "bench/harness/machine.h"
#include "bench/harness/raw_disk.h"
#include "bench/harness/trial.h"
#include "bench/harness/usage.h"
#include "bench/tbe_rows/fbgemm_shards.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/trainer.h"
#include "lib/core/text.h"
#include "lib/support/scratch_folder.h"
#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/names.h"
#include "lib/tbe/quantized_tbe.h"

namespace recperf::bench {
namespace {

constexpr int64_t kWarmUpBlocks = 4;

// A quantised TBE on SSD, with its own stream of batches.
class Server {
 public:
  Server(Tbe& source, QuantizedPrecision precision, SsdConfig ssd, const Model& model)
      : ssd_(std::move(ssd)),
        tbe_(source, precision, ssd_),
        feed_(model, /*number=*/0, StepValues(model)),
        direct_io_(tbe_.store_stats().io_mode.starts_with("direct")) {}

  QuantizedTbe& tbe() { return tbe_; }
  const QuantizedTbe& tbe() const { return tbe_; }

  const std::vector<TensorBatch>& Prepare(int64_t batches) {
    if (!direct_io_) DropFromPageCache(ssd_.store.directory);
    return feed_.Draw(batches);
  }

  // Returns the last output.
  at::Tensor Run() {
    const std::vector<TensorBatch>& batches = feed_.batches();
    at::Tensor output;
    for (size_t i = 0, announced = 0; i < batches.size(); ++i) {
      for (; announced < std::min<size_t>(i + ssd_.prefetch_depth + 1, batches.size()); ++announced)
        tbe_.Prefetch(batches[announced].indices, batches[announced].offsets);
      output = tbe_.Forward(batches[i].indices, batches[i].offsets);
    }
    return output;
  }

 private:
  const SsdConfig ssd_;
  QuantizedTbe tbe_;
  Feed feed_;
  const bool direct_io_;
};

class QuantizedSides : public Row {
 public:
  QuantizedSides(const Model& model, QuantizedPrecision precision, const SsdPlan& plan,
                 const std::filesystem::path& ssd_dir)
      : model_(model),
        plan_(plan),
        scratch_(ssd_dir),
        source_(std::in_place, model.config),
        ours_(*source_, precision, Placed(OurConfig(model, plan)), model) {
    const int64_t row_bytes = QuantizedRowBytes(precision, model.config.tables[0].dim);
    if (plan.baseline) {
      shards_ = BestFbgemmShards(ssd_dir, model.TotalRows(), row_bytes, StoreUse::kReads);
      baseline_.emplace(*source_, precision, Placed(FbgemmConfig(model, plan, shards_)), model);
    }
    if (plan.ceiling) disk_.emplace(scratch_.path(), model.TotalRows() * row_bytes, row_bytes);
  }

  RowInfo Info() const override {
    return {.ours = StrFormat("{}, {} rows, {} cache of {}, {}", model_.ids, model_.TotalRows(),
                              Name(plan_.policy), OurConfig(model_, plan_).cache_rows,
                              ours_.tbe().store_stats().io_mode),
            .baseline = !baseline_ ? ""
                                   : StrFormat("the same rows in FBGEMM's design, rebuilt (its "
                                               "RocksDB options, {} shards by trial, LRU, depth 1)",
                                               shards_),
            .ceiling = disk_ ? StrFormat("raw reads of the misses ({})", disk_->ReadMethod()) : "",
            .items = model_.ids_per_batch,
            .block = plan_.block};
  }

  void Check() override {
    for (Server* server : {&ours_, baseline_ ? &*baseline_ : nullptr}) {
      for (int64_t block = 0; server != nullptr && block < kWarmUpBlocks; ++block) {
        const TensorBatch& last = server->Prepare(plan_.block).back();
        RequireWithinRounding(server->Run(), last);
      }
    }
    source_.reset();
  }

  // Per batch, over one block.
  Counters Count() override {
    const SsdStats before = ours_.tbe().stats();
    const StoreStats store_before = ours_.tbe().store_stats();
    Counters counters = CountPerIteration(*this, plan_.block);
    const SsdStats after = ours_.tbe().stats();
    const StoreStats store = ours_.tbe().store_stats();
    const auto misses = static_cast<double>(after.store_reads - before.store_reads);
    const auto hits = static_cast<double>(after.cache_hits - before.cache_hits);
    counters["store_reads"] = misses / static_cast<double>(plan_.block);
    counters["hit_rate"] = hits / std::max(hits + misses, 1.0);
    if (disk_) {
      misses_ = (after.store_reads - before.store_reads) / plan_.block;
      requests_ = (store.read_requests - store_before.read_requests) / plan_.block;
      request_bytes_ = (store.bytes_read - store_before.bytes_read) / plan_.block;
      disk_->ChooseGap(misses_);
      raw_way_ = FastestWay(2, [this](size_t way) { ReadRaw(way); });
    }
    return counters;
  }

  void Prepare(Side side, int64_t iterations) override {
    if (side == Side::kOurs) ours_.Prepare(iterations);
    if (side == Side::kBaseline) baseline_->Prepare(iterations);
  }

  void Run(Side side, int64_t iterations) override {
    if (side == Side::kOurs) ours_.Run();
    if (side == Side::kBaseline) baseline_->Run();
    for (int64_t i = 0; side == Side::kCeiling && i < iterations; ++i) ReadRaw(raw_way_);
  }

 private:
  SsdConfig Placed(SsdConfig ssd) const {
    ssd.store.directory = scratch_.path() / ssd.store.directory;
    return ssd;
  }

  // Each row of a bag may be off by half the step between two codes, and its scale is rounded.
  void RequireWithinRounding(const at::Tensor& output, const TensorBatch& batch) {
    const double codes = ours_.tbe().precision() == QuantizedPrecision::kInt8 ? 255 : 15;
    const double range = model_.config.init_upper - model_.config.init_lower;
    const double most = batch.offsets.diff().max().item<double>() * range * (0.5 / codes + 1e-3);
    Require(output.allclose(source_->Forward(batch.indices, batch.offsets), 0, most),
            "an output differs from the float TBE's by more than quantising explains");
  }

  // As rows at random places, or in requests like the store's own.
  void ReadRaw(size_t way) {
    way == 0 ? disk_->ReadBatch(misses_) : disk_->ReadRequests(requests_, request_bytes_);
  }

  const Model model_;
  const SsdPlan plan_;
  const ScratchFolder scratch_;
  std::optional<DenseTbe> source_;  // until the check is done
  Server ours_;
  int64_t shards_ = kFbgemmShards;
  std::optional<Server> baseline_;
  std::optional<RawDisk> disk_;
  // Of one batch.
  int64_t misses_ = 0;
  int64_t requests_ = 0;
  int64_t request_bytes_ = 0;
  size_t raw_way_ = 0;
};

}  // namespace

std::unique_ptr<Row> QuantizedRow(const Model& model, QuantizedPrecision precision,
                                  const SsdPlan& plan, const std::filesystem::path& ssd_dir) {
  const Needs needs = QuantizedNeeds(model);
  RequireMemory(needs.memory);
  RequireDisk(ssd_dir, needs.disk);
  return std::make_unique<QuantizedSides>(model, precision, plan, ssd_dir);
}

}  // namespace recperf::bench
