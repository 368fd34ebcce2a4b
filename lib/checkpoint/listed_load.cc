#include "lib/checkpoint/listed_load.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "lib/core/text.h"

namespace recperf::internal {
namespace {

const LiveListedRows* LiveList(const at::Tensor& tensor) {
  return dynamic_cast<const LiveListedRows*>(AsListed(tensor));
}

// A window on the saved ids of one table at a time. Rows come in order, so it seldom moves.
class SavedIds {
 public:
  explicit SavedIds(std::function<void(const Entries&)> load) : load_(std::move(load)) {}

  at::Tensor Range(const std::string& name, int64_t total, int64_t first, int64_t count) {
    constexpr int64_t kWindowIds = 1 << 20;
    if (name != name_ || first < first_ || first + count > first_ + ids_.numel()) {
      name_ = name;
      first_ = first;
      ids_ = at::empty({std::clamp(kWindowIds, count, total - first)}, at::kLong);
      Entries entries;
      entries.emplace(name, EntryOfShard(ids_, {{first}, {ids_.numel()}}));
      load_(entries);
    }
    return ids_.narrow(0, first - first_, count);
  }

 private:
  const std::function<void(const Entries&)> load_;
  std::string name_;
  int64_t first_ = 0;
  at::Tensor ids_;
};

class ListedPiece final : public Piece {
 public:
  ListedPiece(const std::vector<int64_t>& size, const LiveListedRows& rows, std::string ids_name,
              std::shared_ptr<SavedIds> ids)
      : Piece({std::vector<int64_t>(size.size()), size}),
        rows_(rows),
        ids_name_(std::move(ids_name)),
        ids_(std::move(ids)) {}

  at::Tensor Read(const Box& /*part*/) const override {
    TORCH_CHECK(false, "a piece that is being loaded cannot be read");
  }

  void Write(const Box& part, const at::Tensor& values) const override {
    if (rows_.holds_ids()) return;
    rows_.WriteById(ids_->Range(ids_name_, box().size[0], part.offset[0], part.size[0]), values);
  }

 private:
  const LiveListedRows& rows_;
  const std::string ids_name_;
  const std::shared_ptr<SavedIds> ids_;
};

// A load's other checks then see to the rest.
void RequireWholeRows(const std::string& name, const Index& index) {
  const auto saved = index.tensors.find(name);
  if (saved == index.tensors.end()) return;
  const std::vector<int64_t>& size = saved->second.size;
  for (const ChunkRecord& chunk : saved->second.chunks) {
    if (size.size() == 2 && chunk.box.size.size() == 2 && chunk.box.size[1] != size[1]) {
      throw InputError(
          StrFormat("cannot load tensor {} into an unbounded table: it was saved in column shards",
                    Quoted(name)));
    }
  }
}

}  // namespace

std::vector<const LiveListedRows*> AddListedEntries(const StateDict& state, const Index& index,
                                                    const std::function<void(const Entries&)>& load,
                                                    Entries& entries) {
  std::vector<const LiveListedRows*> tables;
  std::map<const void*, std::string> ids_names;
  for (const auto& [name, tensor] : state) {
    const LiveListedRows* rows = LiveList(tensor);
    if (rows == nullptr || !rows->holds_ids()) continue;
    tables.push_back(rows);
    ids_names[rows->list()] = name;
  }
  const auto ids = std::make_shared<SavedIds>(load);
  for (const auto& [name, tensor] : state) {
    const LiveListedRows* rows = LiveList(tensor);
    if (rows == nullptr) continue;
    const auto ids_name = ids_names.find(rows->list());
    if (ids_name == ids_names.end()) {
      throw InputError(StrFormat(
          "cannot load {} without its table's weight_id from the same state dict", Quoted(name)));
    }
    const auto saved_ids = index.tensors.find(ids_name->second);
    if (saved_ids == index.tensors.end())
      throw InputError(StrFormat("the checkpoint has no tensor {}", Quoted(ids_name->second)));
    RequireWholeRows(name, index);
    std::vector<int64_t> size = tensor.sizes().vec();
    size[0] = saved_ids->second.size.empty() ? 0 : saved_ids->second.size[0];
    Entry& entry = entries.emplace(name, Entry{tensor.scalar_type(), size}).first->second;
    entry.pieces.push_back(std::make_unique<ListedPiece>(size, *rows, ids_name->second, ids));
  }
  return tables;
}

}  // namespace recperf::internal
