#include "lib/tbe/quantized_rows.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#include "kernels/cpu/embedding_quantized.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/tbe/first_weights.h"
#include "lib/tbe/names.h"

namespace recperf::internal {
namespace {

// An id is its own row.
class FixedLease : public Lease {
 public:
  explicit FixedLease(std::vector<int64_t> ids) : ids_(std::move(ids)) {}
  std::span<const int64_t> ids() const override { return ids_; }
  std::span<const int64_t> rows() const override { return ids_; }
  void MarkChanged() override {}

 private:
  const std::vector<int64_t> ids_;
};

kernels::RowArray ArrayOf(std::byte* data, int64_t stride, int64_t rows, int64_t dim) {
  return {.weights = {data, stride, Precision::kFloat32}, .rows = rows, .dim = dim};
}

}  // namespace

void Quantize(const QuantizedModel& model, RowKey key, const float* weights, std::byte* row) {
  if (kernels::cpu::QuantizeRow(weights, model.config.tables[key.table].dim, model.precision, row))
    return;
  throw InputError(StrFormat(
      "row {} of {} cannot be quantised to {}: a weight is not finite, or too large for float16",
      key.id, TableLabel(model.config, key.table), Name(model.precision)));
}

QuantizedMemory::QuantizedMemory(const QuantizedModel& model) {
  for (int64_t t = 0; t < std::ssize(model.config.tables); ++t) {
    const TableConfig& table = model.config.tables[t];
    if (table.rows == kUnboundedRows) {
      throw InputError(TableLabel(model.config, t) +
                       " is unbounded, so its quantised rows need a directory and cache_rows");
    }
    const int64_t bytes = QuantizedRowBytes(model.precision, table.dim);
    memory_.push_back(std::make_unique<HugeBuffer>(table.rows * bytes));
    tables_.push_back(ArrayOf(memory_.back()->data(), bytes, table.rows, table.dim));
  }
}

std::unique_ptr<Lease> QuantizedMemory::Acquire(IdBatch batch) {
  return std::make_unique<FixedLease>(std::move(batch.ids));
}

std::unique_ptr<RowStore> NewQuantizedStore(const QuantizedModel& model, const SsdConfig& ssd) {
  Validate(ssd, model.config);
  if (CommittedShape(ssd.store.directory)) {
    throw InputError(StrFormat(
        "the directory {} already holds a store. Quantise into a new one, or open it without a TBE",
        QuotedPath(ssd.store.directory)));
  }
  DiscardUncommittedStore(ssd.store.directory);  // of an attempt that failed
  RowSizes sizes;
  int64_t widest = 0;
  for (int64_t t = 0; t < std::ssize(model.config.tables); ++t) {
    sizes[t] = QuantizedRowBytes(model.precision, model.config.tables[t].dim);
    widest = std::max(widest, sizes[t]);
  }
  return OpenStore(ssd.store, {widest, 0}, ssd.pad_rows ? RowSizes() : sizes);
}

class QuantizedStore::Backing : public RowBacking {
 public:
  explicit Backing(std::unique_ptr<RowStore> opened)
      : store(std::move(opened)), model(ReadQuantizedText(store->metadata())) {
    for (int64_t t = 0; t < std::ssize(model.config.tables); ++t) {
      slot_bytes.push_back(store->row_bytes(t));
      if (slot_bytes.back() < QuantizedRowBytes(model.precision, model.config.tables[t].dim))
        throw IoError(StrFormat("the store is damaged: the rows of table {} are too short", t));
    }
  }

  void Load(std::span<const RowKey> keys, std::span<std::byte* const> rows) override {
    const std::vector<size_t> absent = store->Read(keys, rows);
    first_touches += std::ssize(absent);
    std::vector<float> first;
    std::vector<float> widened;
    for (const size_t i : absent) {
      const TableConfig& table = model.config.tables[keys[i].table];
      first.resize(table.dim);
      widened.resize(table.dim);
      auto* own = reinterpret_cast<std::byte*>(first.data());
      WriteFirstWeights(model.config, keys[i], own);
      kernels::cpu::WidenRow(own, table.precision, table.dim, widened.data());
      Quantize(model, keys[i], widened.data(), rows[i]);
    }
  }

  // No row is ever dirty.
  void Save(std::span<const RowKey> keys, std::span<std::byte* const> rows) override {
    store->Write(keys, std::vector<const std::byte*>(rows.begin(), rows.end()));
  }
  void Erase(std::span<const RowKey> keys) override { store->Erase(keys); }

  const std::unique_ptr<RowStore> store;
  const QuantizedModel model;
  std::vector<int64_t> slot_bytes;
  std::atomic<int64_t> first_touches = 0;
};

std::unique_ptr<QuantizedStore> QuantizedStore::Open(SsdConfig ssd) {
  const std::optional<StoreShape> shape = CommittedShape(ssd.store.directory);
  if (!shape) {
    throw InputError(
        StrFormat("the directory {} holds no quantised store", QuotedPath(ssd.store.directory)));
  }
  ssd.store.kind = shape->kind;
  ssd.store.shards = shape->shards;
  ssd.store.read_only = true;
  const auto backing = std::make_shared<Backing>(OpenStore(ssd.store, shape->format));
  Validate(ssd, backing->model.config);
  return std::make_unique<QuantizedStore>(backing, ssd);
}

QuantizedStore::QuantizedStore(const std::shared_ptr<Backing>& backing, const SsdConfig& ssd)
    : CachedRows(backing->model.config, ssd, backing->slot_bytes, backing, nullptr),
      backing_(*backing) {}

kernels::RowArray QuantizedStore::Rows(int64_t table) const {
  return ArrayOf(cache().rows(), cache().stride(), cache().num_strides(),
                 model().config.tables[table].dim);
}

const QuantizedModel& QuantizedStore::model() const { return backing_.model; }
SsdStats QuantizedStore::stats() const { return Stats(backing_.first_touches); }
StoreStats QuantizedStore::store_stats() const { return backing_.store->stats(); }

}  // namespace recperf::internal
