#include "bench/tbe_rows/trainer.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "bench/tbe_rows/filled_stores.h"
#include "bench/tbe_rows/ssd_plan.h"
#include "lib/launch/cuda_stream.h"

namespace recperf::bench {
namespace {

bool IsPooled(const Model& model) { return model.config.tables[0].pooling != Pooling::kNone; }

int64_t Sum(const std::vector<int64_t>& sizes) { return std::reduce(sizes.begin(), sizes.end()); }

// The least value that is not below that share of them. REQUIRES: `sorted` is not empty.
double Percentile(const std::vector<double>& sorted, double share) {
  return sorted[static_cast<size_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1];
}

}  // namespace

StepValues::StepValues(const Model& model) {
  const std::vector<TableConfig>& tables = model.config.tables;
  std::vector<int64_t> sizes{model.batch_size, 0};
  for (size_t f = 0; f < model.features(); ++f) sizes[1] += tables[model.TableOf(f)].dim;
  if (!IsPooled(model)) sizes = {model.most_ids, tables[0].dim};
  if (!model.batch_sizes.empty()) sizes = {0};
  for (size_t t = 0; t < model.batch_sizes.size(); ++t)
    sizes[0] += Sum(model.batch_sizes[t]) * tables[t].dim;
  const at::Device device = DeviceOf(model.config);
  grad_output = at::randn(sizes).to(device);
  if (model.weighted) sample_weights = at::randn({model.most_ids}).to(device);
}

Feed::Feed(const Model& model, uint64_t number, StepValues values)
    : features_(static_cast<int64_t>(model.features())),
      pooled_(IsPooled(model)),
      batch_sizes_(model.batch_sizes),
      stream_(model.stream(number)),
      values_(std::move(values)) {}

const std::vector<TensorBatch>& Feed::Draw(int64_t count) {
  const at::Device device = values_.grad_output.device();
  batches_.clear();
  for (int64_t i = 0; i < count; ++i) {
    const Batch drawn = stream_();
    const int64_t size = (std::ssize(drawn.offsets) - 1) / features_;
    const at::Tensor all =
        drawn.weights.empty() ? values_.sample_weights : at::tensor(drawn.weights).to(device);
    const auto weights = [&all](int64_t first, int64_t last) {
      return all.defined() ? all.slice(0, first, last) : at::Tensor();
    };
    TensorBatch batch{at::tensor(drawn.ids, at::kLong).to(device),
                      at::tensor(drawn.offsets, at::kLong).to(device),
                      weights(0, std::ssize(drawn.ids)), values_.grad_output};
    if (batch_sizes_.empty())
      batch.grad_output = batch.grad_output.narrow(0, 0, pooled_ ? size : std::ssize(drawn.ids));
    for (int64_t t = 0, bag = 0; t < features_; ++t) {
      const int64_t bags = batch_sizes_.empty() ? size : Sum(batch_sizes_[t]);
      const int64_t first = drawn.offsets[bag];
      const int64_t last = drawn.offsets[bag + bags];
      batch.table_indices.push_back(batch.indices.slice(0, first, last));
      batch.table_offsets.push_back(batch.offsets.narrow(0, bag, bags + 1) - first);
      bag += bags;
      batch.table_weights.push_back(weights(first, last));
    }
    batches_.push_back(std::move(batch));
  }
  return batches_;
}

at::Device DeviceOf(const TbeConfig& config) {
  if (config.gpu < 0) return at::kCPU;
  return {at::kCUDA, static_cast<c10::DeviceIndex>(config.gpu)};
}

void AwaitKernels(const Tbe& tbe) {
  if (tbe.device().is_cuda()) CurrentStream(tbe.device()).synchronize();
}

void FillStore(TbeConfig config, SsdConfig ssd) {
  if (config.tables[0].expire_after_steps || IsFilled(ssd)) return;
  config.gpu = -1;
  ssd.cache_rows = 1;
  ssd.host_tier_rows = 0;
  SsdTbe tbe(std::move(config), ssd);
  tbe.InitializeAllRows();
  tbe.Checkpoint();
}

void RequireSameRows(Tbe& tbe, Tbe& reference, int64_t table, const at::Tensor& ids) {
  Require(tbe.Weights(table, ids).equal(reference.Weights(table, ids)),
          "weights differ from those of the TBE in memory");
  for (int64_t which = 0; which < tbe.num_optimizer_states(); ++which) {
    Require(
        tbe.OptimizerState(table, ids, which).equal(reference.OptimizerState(table, ids, which)),
        "optimizer state differs from that of the TBE in memory");
  }
}

Trainer::Trainer(const Model& model, const SsdConfig& ssd, const StepValues& values)
    : ssd_(ssd), feed_(model, /*number=*/0, values) {
  FillStore(model.config, ssd);
  MemoryInUse();  // so that the TBE finds no free memory that is already resident
  meter_.Measure([&] { tbe_ = std::make_unique<SsdTbe>(model.config, ssd); });
  meter_.ForgetBytes();
  if (ssd.cache_policy != CachePolicy::kLookahead) return;
  for (const TensorBatch& batch : ahead_.emplace(model, 0, values).Draw(kAnnouncedBatches))
    tbe_->Announce(batch.indices, batch.offsets);
}

void Trainer::Prepare(int64_t steps, Job job) {
  job_ = job;
  feed_.Draw(steps);
  if (ahead_) ahead_->Draw(steps);
  if (!tbe_->direct_io()) DropFromPageCache(ssd_.store.directory);
}

double Trainer::Run(const std::function<void(size_t, const at::Tensor&)>& inspect) {
  const StoreStats before = tbe_->store_stats();
  double seconds = 0;
  meter_.Measure([&] { seconds = SecondsOf([&] { Train(inspect); }); });
  const StoreStats after = tbe_->store_stats();
  last_traffic_ = {std::ssize(feed_.batches()), after.file_reads - before.file_reads,
                   after.read_requests - before.read_requests, after.bytes_read - before.bytes_read,
                   after.user_bytes_written - before.user_bytes_written};
  return seconds;
}

void Trainer::Train(const std::function<void(size_t, const at::Tensor&)>& inspect) {
  const std::vector<TensorBatch>& batches = feed_.batches();
  const auto depth = static_cast<size_t>(ssd_.prefetch_depth);
  size_t prefetched = 0;
  for (size_t i = 0; i < batches.size(); ++i) {
    step_seconds_.push_back(SecondsOf([&] {
      stages_["prefetch"] += SecondsOf([&] {
        if (ahead_) tbe_->Announce(ahead_->batches()[i].indices, ahead_->batches()[i].offsets);
        for (; depth > 0 && prefetched < std::min(i + depth + 1, batches.size()); ++prefetched) {
          tbe_->Prefetch(batches[prefetched].indices, batches[prefetched].offsets);
        }
      });
      const TensorBatch& batch = batches[i];
      at::Tensor output;
      stages_["lookup"] += SecondsOf(
          [&] { output = tbe_->Forward(batch.indices, batch.offsets, batch.sample_weights); });
      if (job_ == Job::kTrain)
        stages_["backward"] += SecondsOf([&] { tbe_->Backward(batch.grad_output); });
      if (inspect) inspect(i, output);
    }));
  }
  stages_["drain"] += SecondsOf([&] {
    tbe_->Drain();
    AwaitKernels(*tbe_);
  });
}

Counters Trainer::TakeCounters() {
  if (step_seconds_.empty()) return {};
  const auto steps = static_cast<double>(step_seconds_.size());
  const SsdStats stats = tbe_->stats();
  const StoreStats store = tbe_->store_stats();
  stages_["wait_for_rows"] = stats.wait_seconds - stats_before_.wait_seconds;
  stages_["lookup"] -= stages_["wait_for_rows"];
  std::ranges::sort(step_seconds_);
  const auto written = static_cast<double>(meter_.written_bytes());
  const auto row_bytes_written =
      static_cast<double>(store.user_bytes_written - store_before_.user_bytes_written);

  Counters counters{
      {"step_p50_seconds", Percentile(step_seconds_, 0.5)},
      {"step_p99_seconds", Percentile(step_seconds_, 0.99)},
      {"worker_read_seconds", (stats.read_seconds - stats_before_.read_seconds) / steps},
      {"worker_write_seconds", (stats.write_seconds - stats_before_.write_seconds) / steps},
      {"device_read_bytes", static_cast<double>(meter_.read_bytes()) / steps},
      {"device_write_bytes", written / steps},
      {"row_write_bytes", row_bytes_written / steps},
      {"compactions", static_cast<double>(store.compactions - store_before_.compactions)},
      {"disk_bytes", static_cast<double>(store.disk_bytes)},
      {"index_bytes", static_cast<double>(store.index_bytes)},
      {"peak_memory_bytes", static_cast<double>(meter_.peak_memory())},
      {"peak_cache_rows", static_cast<double>(stats.peak_cache_rows)},
  };
  for (const auto& [stage, seconds] : std::exchange(stages_, {})) {
    counters["stage_" + stage + "_seconds"] = seconds / steps;
  }
  step_seconds_.clear();
  meter_.ForgetBytes();
  stats_before_ = stats;
  store_before_ = store;
  return counters;
}

}  // namespace recperf::bench
