// One SSD TBE with its own stream of batches, and an account of what its steps take.

#pragma once

#include <ATen/core/Tensor.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bench/harness/row.h"
#include "bench/harness/usage.h"
#include "bench/tbe_rows/model.h"
#include "lib/tbe/ssd_tbe.h"

namespace recperf::bench {

// On the model's device.
struct TensorBatch {
  at::Tensor indices;
  at::Tensor offsets;
  at::Tensor sample_weights;  // undefined unless the model is weighted
  at::Tensor grad_output;
  // The same, feature by feature, as at::embedding_bag takes it.
  std::vector<at::Tensor> table_indices;
  std::vector<at::Tensor> table_offsets;
  std::vector<at::Tensor> table_weights;

  // REQUIRES: the CPU.
  std::span<const int64_t> ids(size_t table) const {
    return {table_indices[table].const_data_ptr<int64_t>(),
            static_cast<size_t>(table_indices[table].numel())};
  }
};

// Random numbers for the model's largest batch. All steps and sides share them.
struct StepValues {
  explicit StepValues(const Model& model);

  at::Tensor grad_output;
  at::Tensor sample_weights;
};

class Feed {
 public:
  // Feeds with the same `number` give the same batches.
  Feed(const Model& model, uint64_t number, StepValues values);

  // Replaces batches() with the next `count`.
  const std::vector<TensorBatch>& Draw(int64_t count);
  const std::vector<TensorBatch>& batches() const { return batches_; }

 private:
  int64_t features_;
  bool pooled_;
  std::vector<std::vector<int64_t>> batch_sizes_;
  BatchStream stream_;
  StepValues values_;
  std::vector<TensorBatch> batches_;
};

at::Device DeviceOf(const TbeConfig& config);

// Waits for the current stream, if the TBE is on a GPU.
void AwaitKernels(const Tbe& tbe);

template <class Work>
double SecondsOf(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Writes all rows of the store and makes a checkpoint, unless it has one or its rows expire.
void FillStore(TbeConfig config, SsdConfig ssd);

// Fails the benchmark unless those rows have the same weights and optimizer state in both.
void RequireSameRows(Tbe& tbe, Tbe& reference, int64_t table, const at::Tensor& ids);

class Trainer {
 public:
  enum class Job { kTrain, kLookUp };

  // What the store was given to write, and had to read from its files.
  struct Traffic {
    int64_t steps = 0;
    int64_t file_reads = 0;
    int64_t read_requests = 0;
    int64_t read_bytes = 0;
    int64_t written_bytes = 0;
  };

  // Fills the store first.
  Trainer(const Model& model, const SsdConfig& ssd, const StepValues& values);

  SsdTbe& tbe() { return *tbe_; }
  const SsdTbe& tbe() const { return *tbe_; }
  const UsageMeter& meter() const { return meter_; }
  // Of the last Run.
  const Traffic& last_traffic() const { return last_traffic_; }

  // Untimed: draws the next batches, and makes sure that the page cache holds none of the store.
  void Prepare(int64_t steps, Job job = Job::kTrain);

  // Trains on those batches, as far ahead as the TBE may prefetch, then drains. Returns the
  // seconds.
  double Run(const std::function<void(size_t step, const at::Tensor& output)>& inspect = {});

  // About the steps since the last call; empty if there were none.
  Counters TakeCounters();

 private:
  void Train(const std::function<void(size_t, const at::Tensor&)>& inspect);

  const SsdConfig ssd_;
  Feed feed_;
  // The same batches, some steps earlier. None unless the cache looks ahead.
  std::optional<Feed> ahead_;
  Job job_ = Job::kTrain;
  UsageMeter meter_;
  std::unique_ptr<SsdTbe> tbe_;
  std::vector<double> step_seconds_;
  Counters stages_;
  Traffic last_traffic_;
  SsdStats stats_before_;
  StoreStats store_before_;
};

}  // namespace recperf::bench
