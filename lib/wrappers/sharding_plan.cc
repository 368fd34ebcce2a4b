#include "lib/wrappers/sharding_plan.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "lib/core/arithmetic.h"
#include "lib/core/text.h"
#include "lib/wrappers/boxes.h"
#include "lib/wrappers/internal/shard_layout.h"

namespace recperf {
namespace {

using Heights = std::vector<int64_t>;

Heights EvenHeights(int64_t rows, int64_t count) {
  const int64_t height = (rows - 1) / count + 1;
  Heights heights(count);
  for (int64_t& h : heights) {
    h = std::min(rows, height);
    rows -= h;
  }
  return heights;
}

Heights HeightsByMemory(const ShardingOptions& options, int64_t buckets) {
  const std::vector<double>& memory = options.memory;
  TORCH_CHECK(std::ssize(memory) == options.world_size, "sharding plan: memory has ", memory.size(),
              " entries for ", options.world_size, " ranks");
  const double total = std::accumulate(memory.begin(), memory.end(), 0.0);
  TORCH_CHECK(std::isfinite(total) && total > 0 && std::ranges::min(memory) >= 0,
              "sharding plan: memory must be finite, not negative and not all zero");
  Heights heights;
  int64_t left = buckets;
  for (const double share : memory) {
    // The quotient comes first, so that this rounds as TorchRec does.
    const double wanted = static_cast<double>(buckets) * (share / total);
    const bool rest = heights.size() + 1 == memory.size() || wanted >= static_cast<double>(left);
    const int64_t taken = rest ? left : static_cast<int64_t>(wanted);
    heights.push_back(taken * (options.rows / buckets));
    left -= taken;
  }
  return heights;
}

Heights RowWiseHeights(const ShardingOptions& options) {
  const int64_t buckets = options.buckets;
  TORCH_CHECK(buckets == 0 || (buckets > 0 && options.rows % buckets == 0),
              "sharding plan: ", buckets, " buckets do not divide ", options.rows, " rows");
  if (!options.memory.empty())
    return HeightsByMemory(options, buckets > 0 ? buckets : options.rows);
  const int64_t world = options.world_size;
  if (buckets == 0) return EvenHeights(options.rows, world);
  Heights heights(world);
  for (int64_t i = 0; i < world; ++i) {
    heights[i] = (buckets / world + (i < buckets % world ? 1 : 0)) * (options.rows / buckets);
  }
  return heights;
}

int64_t BlockWidth(const ShardingOptions& options) {
  TORCH_CHECK(options.col_block >= 0, "sharding plan: col_block is ", options.col_block);
  const int64_t least = std::min(options.col_block == 0 ? 128 : options.col_block, options.cols);
  for (int64_t width = RoundUp(least, 4); width < options.cols; width += 4) {
    if (options.cols % width == 0) return width;
  }
  return options.cols;
}

// For each block of columns, each block of rows; ranks take turns.
std::vector<ShardingPlan::Shard> Grid(const Heights& heights, int64_t cols, int64_t width,
                                      int64_t ranks) {
  TORCH_CHECK(cols / width * std::ssize(heights) <= ShardingPlan::kMaxShards,
              "sharding plan: more than ", ShardingPlan::kMaxShards, " shards");
  std::vector<ShardingPlan::Shard> shards;
  for (int64_t col = 0; col < cols; col += width) {
    int64_t row = 0;
    for (const int64_t height : heights) {
      shards.push_back({{{row, col}, {height, width}}, std::ssize(shards) % ranks});
      row += height;
    }
  }
  return shards;
}

std::vector<ShardingPlan::Shard> CutTable(const ShardingOptions& options) {
  const int64_t rows = options.rows;
  const int64_t cols = options.cols;
  const int64_t world = options.world_size;
  const int64_t local = options.local_size.value_or(world);
  TORCH_CHECK(rows >= 1 && cols >= 1 && world >= 1 && local >= 1,
              "sharding plan: rows, cols, world_size and local_size must be at least 1, got ", rows,
              ", ", cols, ", ", world, " and ", local);
  TORCH_CHECK(cols <= ShardingPlan::kMaxCols && std::max(world, local) <= ShardingPlan::kMaxShards,
              "sharding plan: the limits are ", ShardingPlan::kMaxCols, " columns and ",
              ShardingPlan::kMaxShards, " ranks");
  switch (options.sharding) {
    case Sharding::kTableWise:
      return Grid({rows}, cols, cols, world);
    case Sharding::kDataParallel: {
      std::vector<ShardingPlan::Shard> copies;
      copies.reserve(world);
      for (int64_t rank = 0; rank < world; ++rank) copies.push_back({{{0, 0}, {rows, cols}}, rank});
      return copies;
    }
    case Sharding::kRowWise:
      return Grid(RowWiseHeights(options), cols, cols, world);
    case Sharding::kTableRowWise:
      return Grid(EvenHeights(rows, local), cols, cols, world);
    case Sharding::kColumnWise:
      return Grid({rows}, cols, BlockWidth(options), world);
    case Sharding::kTableColumnWise:
      return Grid({rows}, cols, BlockWidth(options), std::min(local, world));
    case Sharding::kGridShard:
      return Grid(EvenHeights(rows, local), cols, BlockWidth(options), world);
  }
  TORCH_CHECK(false, "sharding plan: unknown sharding type");
}

std::vector<ShardingPlan::Shard> PlaceShards(const ShardingOptions& options) {
  std::vector<ShardingPlan::Shard> shards = CutTable(options);
  if (options.ranks.empty()) return shards;
  TORCH_CHECK(options.ranks.size() == shards.size(), "sharding plan: ranks has ",
              options.ranks.size(), " entries for ", shards.size(), " shards");
  for (size_t i = 0; i < shards.size(); ++i) {
    TORCH_CHECK(options.ranks[i] < options.world_size, "sharding plan: rank ", options.ranks[i],
                " is outside a world of ", options.world_size);
    shards[i].rank = options.ranks[i];
  }
  return shards;
}

}  // namespace

Sharding ParseSharding(std::string_view name) {
  static constexpr std::pair<std::string_view, Sharding> kNames[] = {
      {"table_wise", Sharding::kTableWise},   {"data_parallel", Sharding::kDataParallel},
      {"row_wise", Sharding::kRowWise},       {"table_row_wise", Sharding::kTableRowWise},
      {"column_wise", Sharding::kColumnWise}, {"table_column_wise", Sharding::kTableColumnWise},
      {"grid_shard", Sharding::kGridShard}};
  std::string known;
  for (const auto& [text, sharding] : kNames) {
    if (text == name) return sharding;
    known.append(known.empty() ? "" : ", ").append(text);
  }
  TORCH_CHECK(false, "unknown sharding type ", Quoted(name), "; the types are ", known);
}

struct ShardingPlan::Rep {
  std::vector<int64_t> global_size;
  std::vector<Shard> shards;
  std::unordered_map<int64_t, internal::SharedShardLayout> layouts;
  internal::SharedShardLayout no_shards;
};

ShardingPlan::ShardingPlan(const ShardingOptions& options)
    : ShardingPlan({options.rows, options.cols}, PlaceShards(options)) {}

ShardingPlan::ShardingPlan(std::vector<int64_t> global_size, std::vector<Shard> shards) {
  TORCH_CHECK(std::ssize(shards) <= kMaxShards, "sharding plan: more than ", kMaxShards, " shards");
  std::vector<Box> distinct;
  std::unordered_map<int64_t, std::vector<Box>> by_rank;
  for (const Shard& shard : shards) {
    TORCH_CHECK(shard.rank >= 0, "sharding plan: a shard is on rank ", shard.rank);
    distinct.push_back(shard.box);
    by_rank[shard.rank].push_back(shard.box);
  }
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  const std::optional<std::string> fault = internal::TilingFault(distinct, global_size);
  TORCH_CHECK(!fault, "sharding plan: ", *fault);

  auto rep = std::make_shared<Rep>(Rep{std::move(global_size), std::move(shards)});
  rep->no_shards = std::make_shared<internal::ShardLayout>(std::vector<Box>());
  for (auto& [rank, boxes] : by_rank) {
    rep->layouts.emplace(rank, std::make_shared<internal::ShardLayout>(std::move(boxes)));
  }
  rep_ = std::move(rep);
}

const std::vector<int64_t>& ShardingPlan::global_size() const { return rep_->global_size; }

const std::vector<ShardingPlan::Shard>& ShardingPlan::shards() const { return rep_->shards; }

const std::vector<Box>& ShardingPlan::BoxesOf(int64_t rank) const {
  return LayoutOf(rank)->boxes();
}

const internal::SharedShardLayout& ShardingPlan::LayoutOf(int64_t rank) const {
  TORCH_CHECK(rank >= 0, "sharding plan: there is no rank ", rank);
  const auto it = rep_->layouts.find(rank);
  return it == rep_->layouts.end() ? rep_->no_shards : it->second;
}

}  // namespace recperf
