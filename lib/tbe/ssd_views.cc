#include "lib/tbe/ssd_views.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "lib/core/nvtx.h"
#include "lib/tbe/inputs.h"

namespace recperf {
namespace internal {
namespace {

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

class LivePart final : public LiveRowBackend {
 public:
  LivePart(std::shared_ptr<TbeLink> tbe, int64_t table, RowPart part)
      : tbe_(std::move(tbe)), table_(table), part_(part) {}

  at::Tensor Read(const at::Tensor& ids) const override {
    if (part_ == RowPart::kWeights) return ViewAccess(tbe_)->Weights(table_, ids);
    return ViewAccess(tbe_)->OptimizerState(table_, ids, which());
  }

  void Write(const at::Tensor& ids, const at::Tensor& values) const override {
    if (part_ == RowPart::kWeights) return ViewAccess(tbe_)->SetWeights(table_, ids, values);
    ViewAccess(tbe_)->SetOptimizerState(table_, ids, values, which());
  }

  std::shared_ptr<const RowBackend> Snapshot() const override {
    return std::make_shared<SnapshotPart>(ViewAccess(tbe_).Snapshot(), table_, part_);
  }

 private:
  int64_t which() const { return part_ == RowPart::kMomentum1 ? 0 : 1; }

  const std::shared_ptr<TbeLink> tbe_;
  const int64_t table_;
  const RowPart part_;
};

}  // namespace

std::shared_ptr<const LiveRowBackend> PartBackend(std::shared_ptr<TbeLink> tbe, int64_t table,
                                                  RowPart part) {
  return std::make_shared<LivePart>(std::move(tbe), table, part);
}

}  // namespace internal

std::vector<TableView> SsdTbe::TableViews(View view) {
  using namespace internal;
  std::vector<TableView> views;
  for (int64_t t = 0; t < std::ssize(config().tables); ++t) {
    const auto tensor_of = [&](RowPart part) {
      const PartLayout& layout = source_->stored().layout().table(t)[part];
      static_assert(kUnboundedRows == BackendTensor::kUnbounded);
      return Viewed({PartBackend(link(), t, part), SizesOf(layout, config().tables[t].rows),
                     DtypeOf(layout.precision)},
                    view);
    };
    views.push_back({tensor_of(RowPart::kWeights)});
    for (int64_t which = 0; which < num_optimizer_states(); ++which)
      views.back().optimizer_states.push_back(tensor_of(StatePart(which)));
  }
  return views;
}

}  // namespace recperf
