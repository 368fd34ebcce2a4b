// The SSD TBE's tables as backend tensors.

#include <ATen/ATen.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/link.h"
#include "lib/tbe/ssd_source.h"
#include "lib/tbe/ssd_tbe.h"

namespace recperf {
namespace {

using namespace internal;

// A view's TBE, which no thread can destroy while this lives.
class Alive {
 public:
  explicit Alive(const std::shared_ptr<TbeLink>& link) : lock_(link->mutex), tbe_(link->tbe) {
    TORCH_CHECK(tbe_ != nullptr, "BackendTensor: its TBE has been destroyed");
  }

  SsdTbe* operator->() const { return static_cast<SsdTbe*>(tbe_); }

 private:
  const std::scoped_lock<ForkSafeMutex> lock_;
  Tbe* const tbe_;
};

class SnapshotPart final : public RowBackend {
 public:
  SnapshotPart(std::shared_ptr<const RowSnapshot> snapshot, int64_t table, RowPart part)
      : snapshot_(std::move(snapshot)), table_(table), part_(part) {}

  at::Tensor Read(const at::Tensor& ids) const override {
    RECPERF_RANGE("tbe/read_snapshot", ids.numel());
    const StoredRows& stored = *snapshot_->rows;
    const std::vector<int64_t> all = ReadIds(stored.config(), table_, ids);
    const PartLayout& part = stored.layout().table(table_)[part_];
    at::Tensor values = at::empty(SizesOf(part, ids.numel()), DtypeOf(part.precision));
    auto* out = static_cast<std::byte*>(values.mutable_data_ptr());

    const int64_t row_bytes = stored.layout().cached_bytes();
    const size_t rows_at_once = std::min<size_t>(all.size(), (4 << 20) / row_bytes);
    std::vector<std::byte> buffer(rows_at_once * row_bytes);
    for (size_t first = 0; first < all.size(); first += rows_at_once) {
      std::vector<RowKey> keys;
      std::vector<std::byte*> rows;
      for (size_t i = first; i < std::min(all.size(), first + rows_at_once); ++i) {
        keys.push_back({table_, all[i]});
        rows.push_back(&buffer[(i - first) * row_bytes]);
      }
      stored.LoadFrom(*snapshot_->moment, part_, keys, rows);
      for (const std::byte* row : rows) out = std::copy_n(row + part.offset, part.bytes(), out);
    }
    return values;
  }

 private:
  const std::shared_ptr<const RowSnapshot> snapshot_;
  const int64_t table_;
  const RowPart part_;
};

class StepsSnapshot final : public RowBackend {
 public:
  explicit StepsSnapshot(int64_t steps) : steps_(steps) {}
  at::Tensor Read(const at::Tensor& ids) const override {
    return at::full(ids.sizes(), steps_, at::kLong);
  }

 private:
  const int64_t steps_;
};

class LiveSteps final : public LiveRowBackend {
 public:
  explicit LiveSteps(std::shared_ptr<TbeLink> tbe) : tbe_(std::move(tbe)) {}

  at::Tensor Read(const at::Tensor& ids) const override { return Snapshot()->Read(ids); }
  void Write(const at::Tensor& ids, const at::Tensor& values) const override {
    if (ids.numel() > 0) Alive(tbe_)->set_steps(values[-1].item<int64_t>());
  }
  std::shared_ptr<const RowBackend> Snapshot() const override {
    return std::make_shared<StepsSnapshot>(Alive(tbe_)->steps());
  }

 private:
  const std::shared_ptr<TbeLink> tbe_;
};

BackendTensor Viewed(const BackendTensor& live, View view) {
  return view == View::kLive ? live : live.Snapshot();
}

}  // namespace

class SsdTbe::Backend final : public LiveRowBackend {
 public:
  Backend(std::shared_ptr<TbeLink> tbe, int64_t table, RowPart part)
      : tbe_(std::move(tbe)), table_(table), part_(part) {}

  at::Tensor Read(const at::Tensor& ids) const override {
    if (part_ == RowPart::kWeights) return Alive(tbe_)->Weights(table_, ids);
    return Alive(tbe_)->OptimizerState(table_, ids, which());
  }

  void Write(const at::Tensor& ids, const at::Tensor& values) const override {
    if (part_ == RowPart::kWeights) return Alive(tbe_)->SetWeights(table_, ids, values);
    Alive(tbe_)->SetOptimizerState(table_, ids, values, which());
  }

  std::shared_ptr<const RowBackend> Snapshot() const override {
    const Alive tbe(tbe_);
    const auto call = tbe->Enter();
    return std::make_shared<SnapshotPart>(tbe->source_->Snapshot(), table_, part_);
  }

 private:
  int64_t which() const { return part_ == RowPart::kMomentum1 ? 0 : 1; }

  const std::shared_ptr<TbeLink> tbe_;
  const int64_t table_;
  const RowPart part_;
};

std::vector<TableView> SsdTbe::TableViews(View view) {
  std::vector<TableView> views;
  for (int64_t t = 0; t < std::ssize(config().tables); ++t) {
    const auto tensor_of = [&](RowPart part) {
      const PartLayout& layout = source_->stored().layout().table(t)[part];
      static_assert(kUnboundedRows == BackendTensor::kUnbounded);
      return Viewed({std::make_shared<Backend>(link(), t, part),
                     SizesOf(layout, config().tables[t].rows), DtypeOf(layout.precision)},
                    view);
    };
    views.push_back({tensor_of(RowPart::kWeights)});
    for (int64_t which = 0; which < num_optimizer_states(); ++which)
      views.back().optimizer_states.push_back(tensor_of(StatePart(which)));
  }
  return views;
}

std::map<std::string, at::Tensor> SsdTbe::StateDict(View view,
                                                    const std::vector<RowShard>& shards) {
  const std::vector<TableConfig>& tables = config().tables;
  if (!shards.empty() && shards.size() != tables.size()) {
    throw InputError(
        StrFormat("there are {} tables, but {} row shards", tables.size(), shards.size()));
  }
  const std::vector<TableView> views = TableViews(view);
  std::map<std::string, at::Tensor> state{
      {"steps", Viewed({std::make_shared<LiveSteps>(link()), {1}, at::kLong}, view)}};
  for (int64_t t = 0; t < std::ssize(tables); ++t) {
    if (tables[t].rows == kUnboundedRows) {
      throw InputError(TableLabel(config(), t) +
                       " is unbounded, so no state dict can hold it; Checkpoint saves it");
    }
    const std::string name = tables[t].name.empty() ? StrFormat("table_{}", t) : tables[t].name;
    const auto add = [&](const std::string& part, BackendTensor tensor) {
      if (!shards.empty()) {
        std::vector<int64_t> size = tensor.sizes().vec();
        std::vector<int64_t> offset(size.size());
        size[0] = shards[t].global_rows;
        offset[0] = shards[t].first_row;
        tensor = tensor.AsShardOf(size, offset);
      }
      if (!state.emplace(StrFormat("{}.{}", name, part), tensor).second)
        throw InputError(StrFormat("two tables would both be saved as '{}'", name));
    };
    add("weight", views[t].weights);
    for (size_t i = 0; i < views[t].optimizer_states.size(); ++i)
      add(StrFormat("momentum{}", i + 1), views[t].optimizer_states[i]);
  }
  return state;
}

}  // namespace recperf
