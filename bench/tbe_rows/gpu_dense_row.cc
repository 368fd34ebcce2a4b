// The dense benchmarks on a GPU. Their batches are drawn once and stay there: the L2 cache is
// flushed before each sample, so no side gains from seeing one again.

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <map>
#include <optional>

#include "bench/baselines/aten_tbe.h"
#include "bench/cuda/bare.h"
#include "bench/harness/gpu_row.h"
#include "bench/tbe_rows/expected_step.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/ssd_plan.h"
#include "bench/tbe_rows/trainer.h"
#include "lib/core/text.h"
#include "lib/launch/cuda_stream.h"
#include "lib/tbe/dense_tbe.h"

namespace recperf::bench {
namespace {

constexpr int64_t kBatches = 8;

TbeConfig Deferred(TbeConfig config) {
  config.bounds_check = BoundsCheck::kDeferred;
  return config;
}

bool CanBeJoined(const Model& model) {
  const TableConfig& first = model.config.tables[0];
  return model.batch_sizes.empty() && std::ranges::all_of(model.config.tables, [&](const auto& t) {
           return t.dim == first.dim && t.precision == first.precision &&
                  t.pooling == first.pooling;
         });
}

// ATen's side. Where it can, it joins the tables into one, so that each op is launched once. It
// gets its ids and gradients in that table's order for nothing, and leaves its output in it.
class Baseline {
 public:
  Baseline(const Model& model, const std::vector<at::Tensor>& tables, bool train,
           const std::vector<TensorBatch>& batches)
      : train_(train),
        joined_(CanBeJoined(model)),
        pooled_(model.config.tables[0].pooling != Pooling::kNone) {
    std::vector<at::Tensor> own;
    if (joined_ && tables.size() > 1) {
      own = {at::cat(tables)};
    } else {
      for (const at::Tensor& table : tables) own.push_back(train ? table.clone() : table);
    }
    std::vector<int64_t> rows;
    rows.reserve(tables.size());
    for (const at::Tensor& table : tables) rows.push_back(table.size(0));
    const auto by_table = [&](const at::Tensor& all) { return all.split_with_sizes(rows); };
    tables_ = joined_ ? by_table(own[0]) : own;

    TbeConfig config = model.config;
    if (!train) config.optimizer.kind = OptimizerKind::kSgd;  // which has no state
    aten_.emplace(own, config, model.batch_sizes);
    for (size_t t = 0; t < own.size(); ++t) {
      for (const at::Tensor& state : aten_->WideStates(t)) {
        for (size_t i = 0; i < (joined_ ? tables.size() : 1); ++i)
          states_.emplace(t + i, joined_ ? by_table(state)[i] : state);
      }
    }
    for (const TensorBatch& batch : batches) batches_.push_back(joined_ ? Joined(batch) : batch);
  }

  const char* form() const { return joined_ ? "one joined table" : "table by table"; }
  const std::vector<at::Tensor>& tables() const { return tables_; }
  // Those with a value for each weight, by table.
  const std::multimap<size_t, at::Tensor>& states() const { return states_; }

  at::Tensor Run(size_t number) {
    const TensorBatch& batch = batches_[number];
    const AtenTbe::Inputs inputs{batch.table_indices, batch.table_offsets, batch.table_weights};
    return train_ ? aten_->TrainByHand(inputs, batch.grad_output) : aten_->Lookup(inputs);
  }

  at::Tensor InOurOrder(const at::Tensor& output) const {
    if (!joined_ || !pooled_) return output;
    return output.cpu().unflatten(0, {std::ssize(tables_), -1}).transpose(0, 1).flatten(1);
  }

 private:
  TensorBatch Joined(const TensorBatch& batch) const {
    std::vector<at::Tensor> ids;
    int64_t first_row = 0;
    for (size_t t = 0; t < tables_.size(); first_row += tables_[t++].size(0))
      ids.push_back(batch.table_indices[t] + first_row);
    at::Tensor gradient = batch.grad_output;
    if (train_ && pooled_)
      gradient = gradient.unflatten(1, {std::ssize(tables_), -1}).transpose(0, 1).flatten(0, 1);
    return {.grad_output = gradient,
            .table_indices = {at::cat(ids)},
            .table_offsets = {batch.offsets},
            .table_weights = {batch.sample_weights}};
  }

  const bool train_;
  const bool joined_;
  const bool pooled_;
  std::vector<at::Tensor> tables_;
  std::multimap<size_t, at::Tensor> states_;
  std::optional<AtenTbe> aten_;
  std::vector<TensorBatch> batches_;
};

// The addresses of rows, by their size.
class RowAddresses {
 public:
  void Add(const at::Tensor& array, const at::Tensor& rows) {
    const int64_t bytes = array.size(1) * array.element_size();
    by_size_[bytes].push_back(rows * bytes + reinterpret_cast<int64_t>(array.const_data_ptr()));
  }
  void Join() {
    for (auto& [bytes, parts] : by_size_) parts = {at::cat(parts)};
  }
  void Touch(bool rewrite, void* stream) const {
    for (const auto& [bytes, parts] : by_size_)
      BareGather(parts[0].const_data_ptr<int64_t>(), parts[0].numel(), bytes, rewrite, stream);
  }

 private:
  std::map<int64_t, std::vector<at::Tensor>> by_size_;
};

class GpuDenseSides : public Row {
 public:
  GpuDenseSides(const Model& model, bool train, bool baselines)
      : model_(model),
        train_(train),
        ours_(Deferred(model.config)),
        batches_(Feed(model, /*number=*/0, StepValues(model)).Draw(kBatches)) {
    ours_.set_training(train);
    for (int64_t t = 0; t < std::ssize(model.config.tables); ++t) tables_.push_back(ours_.table(t));
    if (!baselines) return;
    baseline_.emplace(model, tables_, train, batches_);
    const auto whole_units = [](const TableConfig& t) {
      return t.dim * BytesOf(t.precision) % 16 == 0;
    };
    if (std::ranges::all_of(model.config.tables, whole_units)) ListCeilingRows();
  }

  RowInfo Info() const override {
    RowInfo info{.ours = model_.ids + ", on the GPU, deferred bounds check",
                 .bytes = model_.lookup_bytes * (train_ ? 3 : 1),
                 .items = model_.ids_per_batch};
    if (baseline_) {
      info.baseline = StrFormat("{} ({})", train_ ? "the same step in ATen" : "at::embedding_bag",
                                baseline_->form());
    }
    if (read_.empty()) return info;
    info.ceiling = "a bare gather kernel";
    if (train_) info.ceiling += ", then a read and write of the distinct rows";
    if (!baseline_->states().empty()) info.ceiling += " and their moments";
    if (output_.defined())
      info.ceiling += train_ ? ", a fill of the output and a read of its gradient"
                             : " and a fill of the output";
    return info;
  }

  void Check() override {
    const ExpectedStep expected(model_, tables_, batches_[0], train_);
    expected.RequireOutput(RunOurs(batches_[0]), "our");
    expected.RequireRows(tables_, "our");
    // On 16-bit tables, ATen rounds more often than the reference.
    const auto is_float = [](const at::Tensor& table) { return table.scalar_type() == at::kFloat; };
    if (!baseline_ || !std::ranges::all_of(tables_, is_float)) return;
    expected.RequireOutput(baseline_->InOurOrder(baseline_->Run(0)), "the baseline's");
    expected.RequireRows(baseline_->tables(), "the baseline's");
  }

  void Run(Side side, int64_t iterations) override {
    for (int64_t i = 0; i < iterations; ++i) {
      next_ = (next_ + 1) % batches_.size();
      if (side == Side::kOurs) RunOurs(batches_[next_]);
      if (side == Side::kBaseline) baseline_->Run(next_);
      if (side == Side::kCeiling) RunCeiling();
    }
  }

 private:
  at::Tensor RunOurs(const TensorBatch& batch) {
    at::Tensor output = ours_.Forward(batch.indices, batch.offsets, batch.sample_weights, options_);
    if (train_) ours_.Backward(batch.grad_output);
    return output;
  }

  // The baseline's moments stand in for ours, which are not exposed. A rewrite changes nothing.
  void ListCeilingRows() {
    for (const TensorBatch& batch : batches_) {
      RowAddresses& read = read_.emplace_back();
      RowAddresses& rewritten = rewritten_.emplace_back();
      for (size_t t = 0; t < tables_.size(); ++t) {
        read.Add(tables_[t], batch.table_indices[t]);
        if (!train_) continue;
        const at::Tensor distinct = std::get<0>(at::_unique(batch.table_indices[t]));
        rewritten.Add(tables_[t], distinct);
        for (auto [state, end] = baseline_->states().equal_range(t); state != end; ++state)
          rewritten.Add(state->second, distinct);
      }
      read.Join();
      rewritten.Join();
    }
    // Without pooling, the output and its gradient are each as large as the rows.
    if (model_.config.tables[0].pooling == Pooling::kNone)
      output_ = at::empty_like(batches_[0].grad_output);
  }

  void RunCeiling() {
    const c10::DeviceGuard guard(ours_.device());
    void* stream = NativeHandle(CurrentStream(ours_.device()));
    read_[next_].Touch(/*rewrite=*/false, stream);
    if (output_.defined()) output_.zero_();
    if (!train_) return;
    const at::Tensor& gradient = batches_[next_].grad_output;
    if (output_.defined())
      BareRead(gradient.const_data_ptr(), static_cast<int64_t>(gradient.nbytes()), stream);
    rewritten_[next_].Touch(/*rewrite=*/true, stream);
  }

  const Model model_;
  const LookupOptions options_{model_.batch_sizes};
  const bool train_;
  DenseTbe ours_;
  const std::vector<TensorBatch> batches_;
  std::vector<at::Tensor> tables_;
  std::optional<Baseline> baseline_;
  std::vector<RowAddresses> read_;  // by batch
  std::vector<RowAddresses> rewritten_;
  at::Tensor output_;
  size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Row> GpuDenseRow(const Model& model, DenseJob job, const Options& options) {
  // Only a need that is certain skips it before its set-up, which takes seconds.
  const bool copied = options.baselines && job == DenseJob::kTrain;
  const int64_t needed = DenseBytes(model.config) * (copied ? 2 : 1) + model.lookup_bytes;
  const c10::DeviceGuard guard(DeviceOf(model.config));
  size_t free = 0;
  size_t total = 0;
  if (cudaMemGetInfo(&free, &total) == cudaSuccess && std::cmp_greater(needed, total)) {
    throw SkipRow(
        StrFormat("needs {} MiB of GPU memory; the GPU has {} MiB", needed >> 20, total >> 20));
  }
  return OnGpu(std::make_unique<GpuDenseSides>(model, job == DenseJob::kTrain, options.baselines),
               static_cast<int>(model.config.gpu), /*hold=*/true);
}

}  // namespace recperf::bench
