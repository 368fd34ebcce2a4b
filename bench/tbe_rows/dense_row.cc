#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "bench/baselines/aten_tbe.h"
#include "bench/harness/libtorch.h"
#include "bench/harness/machine.h"
#include "bench/harness/memory_ceilings.h"
#include "bench/harness/trial.h"
#include "bench/tbe_rows/expected_step.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/ssd_plan.h"
#include "bench/tbe_rows/trainer.h"
#include "lib/core/huge_pages.h"
#include "lib/core/text.h"
#include "lib/tbe/dense_tbe.h"

namespace recperf::bench {
namespace {

// How many arrays of a table's size the optimizer keeps.
int64_t WideStates(OptimizerKind kind) {
  const TableLayout layout({.dim = 1}, {.kind = kind});
  const auto wide = [](const PartLayout& part) { return part.width > 0 && !part.scalar; };
  return std::ranges::count_if(layout.parts, wide) - 1;
}

class DenseSides : public Row {
 public:
  DenseSides(const Model& model, DenseJob job, bool baselines)
      : model_(model),
        train_(job == DenseJob::kTrain),
        huge_pages_(job != DenseJob::kLookupOnSmallPages && HugePagesAvailable()),
        ours_(model.config, huge_pages_ ? Pages::kHuge : Pages::kDefault),
        feed_(model, /*number=*/0, StepValues(model)) {
    std::vector<at::Tensor> copies;
    for (int64_t t = 0; t < std::ssize(model.config.tables); ++t) {
      tables_.push_back(ours_.table(t));
      // Under a hypervisor, two allocations can differ in speed, so lookups read the same one.
      const at::Tensor& own = tables_.back();
      if (baselines) OnOurPages([&] { copies.push_back(train_ ? own.clone() : own.contiguous()); });
      const TableConfig& table = model.config.tables[t];
      const int64_t state_bytes = WideStates(model.config.optimizer.kind) * table.dim * 4;
      if (baselines && train_ && state_bytes > 0) {
        const auto& state =
            states_.emplace_back(std::make_unique<HugeBuffer>(table.rows * state_bytes));
        std::memset(state->data(), 0, table.rows * state_bytes);
      }
    }
    if (baselines)
      OnOurPages([&] { baseline_.emplace(std::move(copies), model.config, model.batch_sizes); });
  }

  RowInfo Info() const override {
    const char* pages = huge_pages_ ? "huge" : "default";
    RowInfo info{.ours = StrFormat("{}, tables on {} pages", model_.ids, pages),
                 .baseline = train_
                                 ? StrFormat("the same step in ATen (no autograd, {} pages)", pages)
                                 : StrFormat("at::embedding_bag ({} pages)", pages),
                 .ceiling = train_ ? "a bare prefetched read, then a read and write, of those rows"
                                   : "a bare prefetched read of those rows",
                 .bytes = model_.lookup_bytes * (train_ ? 3 : 1),
                 .items = model_.ids_per_batch};
    if (!states_.empty()) info.ceiling += " and their moments";
    if (train_) info.defaults = "autograd with sparse gradients";
    return info;
  }

  void Check() override {
    const TensorBatch& batch = feed_.Draw(1)[0];
    const ExpectedStep expected(model_, tables_, batch, train_);
    expected.RequireOutput(RunOurs(batch), "our");
    expected.RequireRows(tables_, "our");
    if (train_ && baseline_) expected.RequireSameByHand();
  }

  // All sides draw from one stream, so none finds rows that another has just fetched.
  void Prepare(Side side, int64_t iterations) override {
    if (side == Side::kCeiling && !prefetch_way_) {
      prefetch_way_ =
          FastestWay(kPrefetchWays, [this](size_t way) { RunCeiling(feed_.Draw(1)[0], way); });
    }
    feed_.Draw(iterations);
    next_ = 0;
  }

  void Run(Side side, int64_t iterations) override {
    for (int64_t i = 0; i < iterations; ++i) {
      const TensorBatch& batch = feed_.batches().at(next_++);
      if (side == Side::kOurs) {
        RunOurs(batch);
      } else if (side == Side::kCeiling) {
        RunCeiling(batch, *prefetch_way_);
      } else if (baseline_) {
        train_ ? baseline_->TrainByHand(ByTable(batch), batch.grad_output)
               : baseline_->Lookup(ByTable(batch));
      }
    }
  }

  std::optional<double> TimeDefaults(int64_t iterations) override {
    if (!train_) return std::nullopt;
    const std::vector<TensorBatch>& batches = feed_.Draw(iterations);
    return SecondsOf([&] {
      for (const TensorBatch& batch : batches) baseline_->Train(ByTable(batch), batch.grad_output);
    });
  }

 private:
  static AtenTbe::Inputs ByTable(const TensorBatch& batch) {
    return {batch.table_indices, batch.table_offsets, batch.table_weights};
  }

  void OnOurPages(const std::function<void()>& allocate) const {
    huge_pages_ ? AllocatingHugePages(allocate) : allocate();
  }

  at::Tensor RunOurs(const TensorBatch& batch) {
    at::Tensor output = ours_.Forward(batch.indices, batch.offsets, batch.sample_weights, options_);
    if (train_) ours_.Backward(batch.grad_output);
    return output;
  }

  // No row can be updated before the whole lookup has ended, so a step fetches each twice.
  void RunCeiling(const TensorBatch& batch, size_t way) {
    TouchRows(batch, /*write=*/false, way);
    if (train_) TouchRows(batch, /*write=*/true, way);
  }

  void TouchRows(const TensorBatch& batch, bool write, size_t way) {
    for (size_t t = 0; t < tables_.size(); ++t) {
      auto* table = static_cast<std::byte*>(tables_[t].mutable_data_ptr());
      const int64_t row_bytes = tables_[t].stride(0) * tables_[t].element_size();
      const int64_t state_bytes = WideStates(model_.config.optimizer.kind) * tables_[t].size(1) * 4;
      at::parallel_for(0, std::ssize(batch.ids(t)), 512, [&](int64_t begin, int64_t end) {
        const std::span<const int64_t> ids = batch.ids(t).subspan(begin, end - begin);
        if (!write) return benchmark::DoNotOptimize(ReadRows(table, row_bytes, ids, way));
        RewriteRows(table, row_bytes, ids, way);
        if (!states_.empty()) RewriteRows(states_[t]->data(), state_bytes, ids, way);
      });
    }
  }

  const Model model_;
  const LookupOptions options_{model_.batch_sizes};
  const bool train_;
  const bool huge_pages_;
  DenseTbe ours_;
  std::vector<at::Tensor> tables_;
  std::vector<std::unique_ptr<HugeBuffer>> states_;  // the ceiling's stand-ins for the moments
  std::optional<AtenTbe> baseline_;
  std::optional<size_t> prefetch_way_;
  Feed feed_;
  size_t next_ = 0;
};

}  // namespace

int64_t DenseRowMemory(const Model& model, const Options& options) {
  const int64_t all = DenseBytes(model.config);
  return (options.baselines ? 3 * all - model.WeightBytes() : all) + 6 * model.lookup_bytes;
}

std::unique_ptr<Row> DenseRow(const Model& model, DenseJob job, const Options& options) {
  if (model.config.gpu >= 0) return GpuDenseRow(model, job, options);
  RequireMemory(DenseRowMemory(model, options));
  return std::make_unique<DenseSides>(model, job, options.baselines);
}

}  // namespace recperf::bench
