#include "lib/tbe/quantized_tbe.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <mutex>
#include <tuple>
#include <utility>

#include "lib/copy/carve.h"
#include "lib/copy/copy_plan.h"
#include "lib/core/interrupt.h"
#include "lib/core/nvtx.h"
#include "lib/core/process.h"
#include "lib/launch/launch_embedding.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/quantized_rows.h"
#include "lib/tbe/ssd_tbe.h"

namespace recperf {
namespace {

using namespace internal;

// Calls take(keys, their quantised rows side by side), some rows at a time. With `stored_only`, it
// leaves out those that an SSD TBE has not stored.
template <class Take>
void QuantizeTable(Tbe& tbe, const QuantizedModel& model, int64_t table, bool stored_only,
                   const Take& take) {
  RECPERF_RANGE("tbe/quantize");
  const int64_t dim = model.config.tables[table].dim;
  const int64_t bytes = QuantizedRowBytes(model.precision, dim);
  // A snapshot leaves the trainer's cache as it is.
  auto* ssd = dynamic_cast<SsdTbe*>(&tbe);
  const at::Tensor snapshot =
      ssd != nullptr ? at::Tensor(ssd->TableViews()[table].weights.Snapshot()) : at::Tensor();
  const at::Tensor stored = ssd != nullptr && stored_only ? tbe.StoredIds(table) : at::Tensor();
  const int64_t rows = stored.defined() ? stored.numel() : model.config.tables[table].rows;
  const int64_t at_once = (1 << 20) / dim;
  const Interruptible wait;
  for (int64_t first = 0; first < rows; first += at_once) {
    wait.Check("quantising");
    const int64_t count = std::min(at_once, rows - first);
    const at::Tensor ids = stored.defined() ? stored.narrow(0, first, count)
                                            : at::arange(first, first + count, at::kLong);
    const at::Tensor weights =
        (ssd != nullptr ? BackendTensor(snapshot).ReadIds(ids) : tbe.Weights(table, ids))
            .to(at::kFloat);
    const auto* id = ids.const_data_ptr<int64_t>();
    const auto* floats = weights.const_data_ptr<float>();
    std::vector<RowKey> keys(count);
    std::vector<std::byte> packed(count * bytes);
    at::parallel_for(0, count, 256, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        Quantize(model, keys[i] = {table, id[i]}, floats + i * dim, &packed[i * bytes]);
    });
    take(keys, packed);
  }
}

// Returns `ssd`.
SsdConfig WriteStore(Tbe& tbe, QuantizedPrecision precision, const SsdConfig& ssd) {
  const QuantizedModel model = ModelToQuantize(tbe.config(), precision);
  const std::unique_ptr<RowStore> store = NewQuantizedStore(model, ssd);
  for (int64_t t = 0; t < std::ssize(model.config.tables); ++t) {
    const int64_t bytes = QuantizedRowBytes(precision, model.config.tables[t].dim);
    const int64_t stride = store->row_bytes(t);
    QuantizeTable(tbe, model, t, /*stored_only=*/true, [&](const auto& keys, const auto& packed) {
      std::vector<std::byte> padded(keys.size() * stride);
      std::vector<const std::byte*> rows(keys.size());
      for (size_t i = 0; i < rows.size(); ++i) {
        std::copy_n(&packed[i * bytes], bytes, &padded[i * stride]);
        rows[i] = &padded[i * stride];
      }
      store->Write(keys, rows);
    });
  }
  store->Compact();
  store->Commit(QuantizedText(model));
  return ssd;
}

}  // namespace

struct QuantizedTbe::Parts {
  std::unique_lock<ForkSafeMutex> Enter() {
    if (on_ssd != nullptr && origin.inherited()) {
      throw InputError(
          "this quantised TBE's store was opened before the process was forked, and only the "
          "parent "
          "can use it. The child can open the same directory itself");
    }
    RefuseTransforms("a TBE");
    return std::unique_lock(mutex);
  }

  QuantizedModel model;
  std::unique_ptr<RowSource> source;
  const QuantizedStore* on_ssd = nullptr;  // the source, if it is one
  BadInputs bad_inputs;
  ForkSafeMutex mutex;
  Origin origin;
};

QuantizedTbe::QuantizedTbe(Tbe& tbe, QuantizedPrecision precision)
    : parts_(std::make_unique<Parts>(ModelToQuantize(tbe.config(), precision))) {
  parts_->source = std::make_unique<QuantizedMemory>(parts_->model);
  for (int64_t t = 0; t < std::ssize(config().tables); ++t) {
    const kernels::Field rows = parts_->source->Rows(t).weights;
    QuantizeTable(tbe, parts_->model, t, /*stored_only=*/false,
                  [&](const auto& keys, const auto& packed) {
                    std::ranges::copy(packed, rows.At(keys[0].id));
                  });
  }
}

QuantizedTbe::QuantizedTbe(Tbe& tbe, QuantizedPrecision precision, const SsdConfig& ssd)
    : QuantizedTbe(WriteStore(tbe, precision, ssd)) {}

QuantizedTbe::QuantizedTbe(const SsdConfig& ssd) {
  std::unique_ptr<QuantizedStore> store = QuantizedStore::Open(ssd);
  parts_ = std::make_unique<Parts>(store->model());
  parts_->on_ssd = store.get();
  parts_->source = std::move(store);
}

QuantizedTbe::~QuantizedTbe() {
  // A forked child has none of the threads that the cache would wait for.
  if (parts_->on_ssd != nullptr && parts_->origin.inherited()) std::ignore = parts_.release();
}

const TbeConfig& QuantizedTbe::config() const { return parts_->model.config; }
QuantizedPrecision QuantizedTbe::precision() const { return parts_->model.precision; }

int64_t QuantizedTbe::bad_inputs() const {
  const std::scoped_lock lock(parts_->mutex);
  return parts_->bad_inputs.count();
}

void QuantizedTbe::Prefetch(const at::Tensor& indices, const at::Tensor& offsets,
                            const LookupOptions& options) {
  RECPERF_RANGE("tbe/prefetch", indices.numel());
  const auto call = parts_->Enter();
  parts_->source->Prefetch(
      ReadBatch(config(), indices, offsets, options.batch_size_per_feature_per_rank).batch);
}

void QuantizedTbe::Announce(const at::Tensor& indices, const at::Tensor& offsets,
                            const LookupOptions& options) {
  RECPERF_RANGE("tbe/announce", indices.numel());
  const auto call = parts_->Enter();
  parts_->source->Announce(
      ReadBatch(config(), indices, offsets, options.batch_size_per_feature_per_rank).batch);
}

at::Tensor QuantizedTbe::Forward(const at::Tensor& indices, const at::Tensor& offsets,
                                 const at::Tensor& per_sample_weights,
                                 const LookupOptions& options) {
  RECPERF_RANGE("tbe/forward", indices.numel());
  const auto call = parts_->Enter();
  parts_->bad_inputs.ThrowDeferred();
  CheckedBatch checked = ReadBatch(config(), indices, offsets,
                                   options.batch_size_per_feature_per_rank, per_sample_weights);
  parts_->bad_inputs.Note(config(), checked.errors);
  const std::unique_ptr<Lease> lease = Acquire(*parts_->source, checked);
  at::Tensor output = EmptyOutput(checked.output_sizes, at::kFloat, at::kCPU);
  QuantizedLookupOnCpu(BagsOf(checked, lease->ids(), lease->rows()),
                       FeaturesOf(config(), checked, *parts_->source), precision(),
                       output.mutable_data_ptr<float>());
  return AsOutput(config(), std::move(output));
}

at::Tensor QuantizedTbe::RowBytes(int64_t table, const at::Tensor& ids) {
  RECPERF_RANGE("tbe/read_weights", ids.numel());
  const auto call = parts_->Enter();
  const std::vector<int64_t> all = ReadIds(config(), table, ids);
  const int64_t bytes = QuantizedRowBytes(precision(), config().tables[table].dim);
  at::Tensor out = at::empty({std::ssize(all), bytes}, at::kByte);
  ForEachLease(*parts_->source, table, all, bytes, [&](int64_t first, const Lease& lease) {
    const kernels::Field rows = parts_->source->Rows(table).weights;
    MoveRowsAndWait(at::kCPU,
                    {rows.data, rows.stride, lease.rows().data(), std::ssize(lease.rows()),
                     BytesIn(out) + first * bytes, bytes, /*into_array=*/false});
  });
  return out;
}

SsdStats QuantizedTbe::stats() const {
  const auto call = parts_->Enter();
  return parts_->on_ssd != nullptr ? parts_->on_ssd->stats() : SsdStats();
}

StoreStats QuantizedTbe::store_stats() const {
  return parts_->on_ssd != nullptr ? parts_->on_ssd->store_stats() : StoreStats();
}

}  // namespace recperf
