// The SSD TBE's state dict, and the backends that only it has.

#include <ATen/ATen.h>

#include <algorithm>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/ssd_views.h"
#include "lib/wrappers/listed_rows.h"

namespace recperf {
namespace {

using namespace internal;

std::span<const int64_t> ValuesOf(const at::Tensor& ids) {
  return {ids.const_data_ptr<int64_t>(), static_cast<size_t>(ids.numel())};
}

template <class Map>
at::Tensor Mapped(const at::Tensor& ids, const Map& map) {
  at::Tensor values = at::empty(ids.sizes(), at::kLong);
  std::ranges::transform(ValuesOf(ids), values.mutable_data_ptr<int64_t>(), map);
  return values;
}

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
    if (ids.numel() > 0) ViewAccess(tbe_)->set_steps(values[-1].item<int64_t>());
  }
  std::shared_ptr<const RowBackend> Snapshot() const override {
    return std::make_shared<StepsSnapshot>(ViewAccess(tbe_)->steps());
  }

 private:
  const std::shared_ptr<TbeLink> tbe_;
};

class AgesSnapshot final : public RowBackend {
 public:
  explicit AgesSnapshot(const RowAges& ages) : ages_(ages.All()) {}

  at::Tensor Read(const at::Tensor& ids) const override {
    return Mapped(ids, [this](int64_t id) {
      const auto found = std::ranges::lower_bound(ages_, std::pair(id, INT64_MIN));
      return found != ages_.end() && found->first == id ? found->second : RowAges::kNoAge;
    });
  }

 private:
  const std::vector<std::pair<int64_t, int64_t>> ages_;
};

class LiveAges final : public LiveRowBackend, public RowNotes {
 public:
  LiveAges(std::shared_ptr<TbeLink> tbe, int64_t table) : tbe_(std::move(tbe)), table_(table) {}

  at::Tensor Read(const at::Tensor& ids) const override {
    const ViewAccess tbe(tbe_);
    const RowAges& ages = tbe.Ages(table_, /*to_change=*/false);
    return Mapped(ids, [&ages](int64_t id) { return ages.AgeOf(id); });
  }

  void Write(const at::Tensor& ids, const at::Tensor& values) const override {
    const ViewAccess tbe(tbe_);
    RowAges& ages = tbe.Ages(table_, /*to_change=*/true);
    const std::vector<int64_t> rows = ReadIds(tbe->config(), table_, ids);
    const at::Tensor steps = values.to(at::kLong).contiguous();
    for (const int64_t age : ValuesOf(steps)) {
      TORCH_CHECK(age >= RowAges::kNoAge && age <= RowAges::kOldest, "TBE: ", age,
                  " is not a row's weight_age");
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      if (const int64_t age = ValuesOf(steps)[i]; age >= 0) ages.SetAge(rows[i], age);
    }
    // A row without an age was untouched. It can be so here too, if it has the same first weights.
    const at::Tensor untouched = ids.masked_select(steps.lt(0));
    const at::Tensor weights = tbe->Weights(table_, untouched);
    tbe->Erase(table_, untouched);
    const at::Tensor other = tbe->Weights(table_, untouched).ne(weights).any(1).nonzero().flatten();
    tbe->SetWeights(table_, untouched.index_select(0, other), weights.index_select(0, other));
  }

  void Reset() const override { ViewAccess(tbe_).Ages(table_, /*to_change=*/true).Restart(); }

  std::shared_ptr<const RowBackend> Snapshot() const override {
    return std::make_shared<AgesSnapshot>(ViewAccess(tbe_).Ages(table_, /*to_change=*/false));
  }

 private:
  const std::shared_ptr<TbeLink> tbe_;
  const int64_t table_;
};

// The rows at these positions of a list. A null `part` stands for the ids themselves.
at::Tensor ReadListed(const IdList& list, const RowBackend* part, const at::Tensor& positions) {
  for (const int64_t position : ValuesOf(positions)) {
    TORCH_CHECK_INDEX(position < list.size(), "BackendTensor: its table now has only ", list.size(),
                      " rows; take a new state dict");
  }
  at::Tensor ids = positions.clone();
  list.Resolve({ids.mutable_data_ptr<int64_t>(), static_cast<size_t>(ids.numel())});
  return part == nullptr ? ids : part->Read(ids);
}

class ListedSnapshot final : public RowBackend, public ListedRows {
 public:
  ListedSnapshot(std::shared_ptr<const IdList> ids, std::shared_ptr<const RowBackend> part)
      : ids_(std::move(ids)), part_(std::move(part)) {}

  int64_t count() const override { return ids_->size(); }
  at::Tensor Read(const at::Tensor& positions) const override {
    return ReadListed(*ids_, part_.get(), positions);
  }

 private:
  const std::shared_ptr<const IdList> ids_;
  const std::shared_ptr<const RowBackend> part_;
};

// An unbounded table, with the ids that it had when its state dict was made.
struct ListedTable {
  std::shared_ptr<TbeLink> tbe;
  int64_t table;
  RowShard shard;
  std::shared_ptr<const IdList> ids;
};

class LiveListed : public LiveRowBackend, public LiveListedRows {
 public:
  LiveListed(std::shared_ptr<const ListedTable> table, std::shared_ptr<const LiveRowBackend> part)
      : table_(std::move(table)), part_(std::move(part)) {}

  int64_t count() const override { return table_->ids->size(); }
  const void* list() const override { return table_.get(); }
  bool holds_ids() const override { return part_ == nullptr; }

  at::Tensor Read(const at::Tensor& positions) const override {
    return ReadListed(*table_->ids, part_.get(), positions);
  }

  void Write(const at::Tensor& /*positions*/, const at::Tensor& /*values*/) const override {
    TORCH_CHECK(false,
                "BackendTensor: an unbounded table's rows have no positions to write to; load a "
                "checkpoint, or set them by id");
  }

  std::shared_ptr<const RowBackend> Snapshot() const override {
    const ViewAccess tbe(table_->tbe);
    return std::make_shared<ListedSnapshot>(tbe.Ids(table_->table),
                                            part_ ? part_->Snapshot() : nullptr);
  }

  void Clear() const override {
    constexpr int64_t kIdsAtOnce = 1 << 18;
    const ViewAccess tbe(table_->tbe);
    const std::shared_ptr<const IdList> ids = tbe.Ids(table_->table);
    for (int64_t first = 0; first < ids->size(); first += kIdsAtOnce) {
      const int64_t end = std::min(first + kIdsAtOnce, ids->size());
      tbe->Erase(table_->table, ReadListed(*ids, nullptr, at::arange(first, end, at::kLong)));
      tbe->Flush();  // or the ids would pile up in the worker's queue
    }
  }

  void WriteById(const at::Tensor& ids, const at::Tensor& values) const override {
    const RowShard shard = table_->shard;
    const at::Tensor own = ids.remainder(shard.id_stride).eq(shard.first_row).nonzero().flatten();
    part_->Write(ids.index_select(0, own), values.index_select(0, own));
  }

 private:
  const std::shared_ptr<const ListedTable> table_;
  const std::shared_ptr<const LiveRowBackend> part_;
};

class LiveListedAges final : public LiveListed, public RowNotes {
 public:
  using LiveListed::LiveListed;
  // The load has erased every row that had an age.
  void Reset() const override {}
};

// What a table has in a state dict.
struct Part {
  std::string name;
  std::shared_ptr<const LiveRowBackend> backend;  // null for the ids
  std::vector<int64_t> sizes;
  at::ScalarType dtype;
};

std::vector<Part> PartsOf(const std::shared_ptr<TbeLink>& tbe, const TbeConfig& config, int64_t t) {
  using enum RowPart;
  const TableConfig& table = config.tables[t];
  const TableLayout layout(table, config.optimizer);
  std::vector<Part> parts;
  for (const auto& [name, part] :
       {std::pair("weight", kWeights), {"momentum1", kMomentum1}, {"momentum2", kMomentum2}}) {
    if (layout[part].width == 0) continue;
    parts.push_back({name, PartBackend(tbe, t, part), SizesOf(layout[part], table.rows),
                     DtypeOf(layout[part].precision)});
  }
  if (table.expire_after_steps.value_or(0) > 0)
    parts.push_back({"weight_age", std::make_shared<LiveAges>(tbe, t), {table.rows}, at::kLong});
  if (table.rows == kUnboundedRows) parts.push_back({"weight_id", nullptr, {0}, at::kLong});
  return parts;
}

BackendTensor RangeTensor(const Part& part, const RowShard* shard) {
  BackendTensor tensor(part.backend, part.sizes, part.dtype);
  if (shard == nullptr) return tensor;
  std::vector<int64_t> size = part.sizes;
  std::vector<int64_t> offset(size.size());
  size[0] = shard->global_rows;
  offset[0] = shard->first_row;
  return tensor.AsShardOf(size, offset);
}

BackendTensor ListedTensor(Part part, const std::shared_ptr<const ListedTable>& table) {
  part.sizes[0] = table->ids->size();
  if (dynamic_cast<const RowNotes*>(part.backend.get()) != nullptr)
    return {std::make_shared<LiveListedAges>(table, part.backend), part.sizes, part.dtype};
  return {std::make_shared<LiveListed>(table, part.backend), part.sizes, part.dtype};
}

void CheckShards(const TbeConfig& config, const std::vector<RowShard>& shards) {
  if (!shards.empty() && shards.size() != config.tables.size()) {
    throw InputError(
        StrFormat("there are {} tables, but {} row shards", config.tables.size(), shards.size()));
  }
  for (int64_t t = 0; t < std::ssize(shards); ++t) {
    const RowShard shard = shards[t];
    if (config.tables[t].rows != kUnboundedRows) continue;
    if (shard.first_row >= 0 && shard.first_row < shard.id_stride) continue;
    throw InputError(StrFormat(
        "{} is unbounded, so its shard needs 0 <= first_row < id_stride, but they are {} and {}",
        TableLabel(config, t), shard.first_row, shard.id_stride));
  }
}

}  // namespace

std::map<std::string, at::Tensor> SsdTbe::StateDict(View view,
                                                    const std::vector<RowShard>& shards) {
  CheckShards(config(), shards);
  std::map<std::string, at::Tensor> state{
      {"steps", Viewed({std::make_shared<LiveSteps>(link()), {1}, at::kLong}, view)}};
  for (int64_t t = 0; t < std::ssize(config().tables); ++t) {
    const TableConfig& table = config().tables[t];
    const RowShard* shard = shards.empty() ? nullptr : &shards[t];
    std::shared_ptr<const ListedTable> listed;
    if (table.rows == kUnboundedRows) {
      listed = std::make_shared<ListedTable>(link(), t,
                                             shard != nullptr ? *shard : RowShard{.id_stride = 1},
                                             ViewAccess(link()).Ids(t));
    }
    const std::string name = table.name.empty() ? StrFormat("table_{}", t) : table.name;
    for (const Part& part : PartsOf(link(), config(), t)) {
      const BackendTensor live = listed ? ListedTensor(part, listed) : RangeTensor(part, shard);
      if (!state.emplace(StrFormat("{}.{}", name, part.name), Viewed(live, view)).second)
        throw InputError(StrFormat("two tables would both be saved as '{}'", name));
    }
  }
  return state;
}

}  // namespace recperf
