#include <ATen/ATen.h>
#include <fcntl.h>

#include <algorithm>

#include "bench/harness/tuned_baseline.h"
#include "bench/wrappers_rows/cases.h"
#include "lib/checkpoint/checkpoint.h"
#include "lib/core/file.h"
#include "lib/core/text.h"
#include "lib/support/scratch_folder.h"
#include "lib/wrappers/sharded_tensor.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;
using at::Tensor;

constexpr int64_t kTables = 8;
constexpr int64_t kCols = 128;

using internal::File;

std::span<std::byte> BytesIn(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

// One after another, with none of File::Append's hints to the system.
void WriteBare(const fs::path& path, const std::vector<Tensor>& tensors) {
  const File file(path, O_WRONLY | O_CREAT | O_EXCL);
  int64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    file.WriteAt(BytesIn(tensor), offset);
    offset += static_cast<int64_t>(tensor.nbytes());
  }
  file.Sync();
}

Tensor Cut(const Tensor& table, const Box& box) {
  return table.narrow(0, box.offset[0], box.size[0]).narrow(1, box.offset[1], box.size[1]);
}

std::shared_ptr<ScratchFolder> MakeScratch(const fs::path& parent) {
  fs::create_directories(parent);
  return std::make_shared<ScratchFolder>(parent);
}

struct Model {
  explicit Model(int64_t mib) : rows((mib << 20) / (kTables * kCols * int64_t{sizeof(float)})) {
    for (int64_t t = 0; t < kTables; ++t) tables[StrFormat("t{}", t)] = at::randn({rows, kCols});
  }

  ShardingPlan Plan(Sharding sharding, int64_t world, int64_t col_block = 0) const {
    return ShardingPlan({sharding, rows, kCols, world, std::nullopt, col_block});
  }

  StateDict On(const ShardingPlan& plan, int64_t rank) const {
    StateDict state;
    for (const auto& [name, table] : tables) {
      std::vector<Tensor> shards;
      for (const Box& box : plan.BoxesOf(rank)) {
        shards.push_back(Cut(table, box).clone(at::MemoryFormat::Contiguous));
      }
      state[name] = ShardedTensor(plan, rank, shards);
    }
    return state;
  }

  int64_t rows;
  StateDict tables;
};

std::vector<Tensor> ShardsOf(const StateDict& state) {
  std::vector<Tensor> all;
  for (const auto& [name, table] : state) {
    std::ranges::copy(ShardedTensor(table).shards(), std::back_inserter(all));
  }
  return all;
}

int64_t BytesOf(const std::vector<Tensor>& tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += static_cast<int64_t>(tensor.nbytes());
  return bytes;
}

void RequireSame(const StateDict& actual, const StateDict& expected) {
  Require(std::ranges::equal(ShardsOf(actual), ShardsOf(expected), &Tensor::equal),
          "the shards differ from the source tables");
}

void Clear(const StateDict& state) {
  for (const auto& [name, table] : state) table.zero_();
}

// As torch.distributed.checkpoint loads: each saved shard that is needed is read whole into a new
// tensor, and then cut. `file` holds the tables one after another; `saved` is row-wise.
void LoadWholeShards(const fs::path& path, const ShardingPlan& saved, const StateDict& state) {
  const File file(path, O_RDONLY);
  int64_t first_row = 0;
  for (const auto& [name, tensor] : state) {
    const ShardedTensor table(tensor);
    const Box& mine = table.boxes()[0];
    for (const auto& [box, rank] : saved.shards()) {
      const int64_t begin = std::max(box.offset[0], mine.offset[0]);
      const int64_t end = std::min(box.offset[0] + box.size[0], mine.offset[0] + mine.size[0]);
      if (begin >= end) continue;
      const Tensor shard = at::empty(box.size);
      file.ReadExactly(BytesIn(shard),
                       (first_row + box.offset[0]) * kCols * int64_t{sizeof(float)});
      table.shards()[0]
          .narrow(0, begin - mine.offset[0], end - begin)
          .copy_(
              Cut(shard, {{begin - box.offset[0], mine.offset[1]}, {end - begin, mine.size[1]}}));
    }
    first_row += table.size(0);
  }
}

}  // namespace

std::unique_ptr<Row> StageRow(const CheckpointCase& spec) {
  const Model model(spec.mib);
  const StateDict state = model.On(model.Plan(Sharding::kColumnWise, 1, 32), 0);
  const std::vector<Tensor> shards = ShardsOf(state);
  return WithTunedBaseline(MakeRow(
      {.ours = "each table carved from one allocation",
       .baseline = "empty_like and copy_ for each shard",
       .bytes = BytesOf(shards)},
      [=] { RequireSame(StageStateDict(state), state); }, [=] { StageStateDict(state); },
      [=] {
        std::vector<Tensor> staged;
        staged.reserve(shards.size());
        for (const Tensor& shard : shards) staged.push_back(at::empty_like(shard).copy_(shard));
      }));
}

std::unique_ptr<Row> SaveRow(const CheckpointCase& spec) {
  const auto scratch = MakeScratch(spec.parent);
  const Model model(spec.mib);
  const StateDict state = model.On(model.Plan(Sharding::kColumnWise, 1, 32), 0);
  const std::vector<Tensor> shards = ShardsOf(state);
  const auto save = [=] { SaveCheckpoint(scratch->path() / "checkpoint", state); };
  const auto check = [=] {
    save();
    const StateDict loaded = StageStateDict(state);
    Clear(loaded);
    LoadCheckpoint(scratch->path() / "checkpoint", loaded);
    RequireSame(loaded, state);
  };
  const auto write_and_rename = [=] {
    WriteBare(scratch->path() / "raw.new", shards);
    internal::PublishFile(scratch->path() / "raw.new", scratch->path() / "raw",
                          internal::Durability::kOnDisk);
  };
  return MakeRow(
      {.ours = "one rank, replacing a checkpoint",
       .baseline = "write, fsync and rename of the bare bytes, with no checksum or index",
       .bytes = BytesOf(shards)},
      check, save, write_and_rename);
}

std::unique_ptr<Row> LoadRow(const CheckpointCase& spec, bool column_wise) {
  constexpr int64_t kSavers = 4;
  const auto scratch = MakeScratch(spec.parent);
  const fs::path folder = scratch->path() / "checkpoint";
  const Model model(spec.mib);
  const ShardingPlan saved = model.Plan(Sharding::kRowWise, kSavers);
  std::vector<std::future<void>> saves;
  saves.reserve(kSavers);
  for (int64_t rank = 0; rank < kSavers; ++rank) {
    saves.push_back(SaveCheckpointAsync(folder, model.On(saved, rank), {rank, kSavers}));
  }
  for (std::future<void>& save : saves) save.get();
  std::vector<Tensor> tables;
  for (const auto& [name, table] : model.tables) tables.push_back(table);
  WriteBare(scratch->path() / "raw", tables);

  const ShardingPlan plan = column_wise ? model.Plan(Sharding::kColumnWise, 2, kCols / 2)
                                        : model.Plan(Sharding::kRowWise, 3);
  const StateDict state = model.On(plan, 1);
  const auto ours = [=] { LoadCheckpoint(folder, state); };
  const auto baseline = [=] { LoadWholeShards(scratch->path() / "raw", saved, state); };
  const auto check = [=, expected = model.On(plan, 1)] {
    Clear(state);
    ours();
    RequireSame(state, expected);
    Clear(state);
    baseline();
    RequireSame(state, expected);
  };
  return MakeRow({.ours = "from the page cache, checksums verified",
                  .baseline = "each needed shard read whole and cut, with no checksum or index",
                  .bytes = BytesOf(ShardsOf(state))},
                 check, ours, baseline);
}

}  // namespace recperf::bench
