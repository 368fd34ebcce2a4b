#include <ATen/ATen.h>

#include <algorithm>
#include <array>

#include "bench/harness/tuned_baseline.h"
#include "bench/wrappers_rows/cases.h"
#include "bench/wrappers_rows/overhead.h"
#include "lib/wrappers/sharded_tensor.h"

namespace recperf::bench {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;

constexpr const char* kCarved = "results carved from one allocation";

const char* LoopName(const ShardsCase& spec) {
  return spec.shards == 0 ? kNothingToDo : "a loop over plain tensors";
}

// Each shard is an allocation of its own, and no two wrappers share a layout object.
LocalShardsWrapper MakeShards(const ShardsCase& spec) {
  Tensors shards;
  std::vector<std::vector<int64_t>> offsets;
  for (int64_t i = 0; i < spec.shards; ++i) {
    shards.push_back(at::randn({spec.rows, spec.cols}));
    offsets.push_back({0, i * spec.cols});
  }
  return {shards, offsets};
}

int64_t BytesOf(const ShardsCase& spec) {
  return spec.shards * spec.rows * spec.cols * int64_t{sizeof(float)};
}

bool SameShape(const Tensor& a, const Tensor& b) {
  return a.sizes() == b.sizes() && a.dtype() == b.dtype();
}

bool SameValues(const Tensor& a, const Tensor& b) { return SameShape(a, b) && a.equal(b); }

// `at_once` gives the results of all shards as one tensor, to be unbound.
template <class Op, class AtOnce>
std::unique_ptr<Row> NewShardsRow(const ShardsCase& spec, RowInfo info, Op op, AtOnce at_once,
                                  bool (*same)(const Tensor&, const Tensor&) = SameValues) {
  const LocalShardsWrapper wrapper = MakeShards(spec);
  const auto loop = [op, shards = wrapper.shards()] {
    Tensors results;
    results.reserve(shards.size());
    for (const Tensor& shard : shards) results.push_back(op(shard));
    return results;
  };
  const auto unbound = [at_once, shards = wrapper.shards()] {
    return shards.empty() ? Tensors() : at_once(shards).unbind();
  };
  const auto check = [=] {
    const LocalShardsWrapper result(op(wrapper));
    Require(result.boxes() == wrapper.boxes(), "the result has other shards");
    Require(std::ranges::equal(result.shards(), loop(), same), "differs from the plain loop");
    Require(std::ranges::equal(result.shards(), unbound(), same),
            "differs from the unbound tensor");
  };
  std::unique_ptr<Row> row =
      WithOverhead(MakeRow(std::move(info), check, [=] { op(wrapper); }, loop));
  if (spec.shards == 0) return row;
  return WithTunedBaseline(std::move(row), {{"one tensor for all shards, then unbind", unbound}});
}

std::unique_ptr<Row> CopyRow(const ShardsCase& spec) {
  const LocalShardsWrapper dst = MakeShards(spec);
  const LocalShardsWrapper src = MakeShards(spec);
  const auto check = [=] {
    dst.copy_(src);
    Require(std::ranges::equal(dst.shards(), src.shards(), SameValues), "differs from the source");
  };
  return WithOverhead(MakeRow(
      {.baseline = LoopName(spec), .bytes = BytesOf(spec)}, check, [=] { dst.copy_(src); },
      [to = dst.shards(), from = src.shards()] {
        for (size_t i = 0; i < to.size(); ++i) to[i].copy_(from[i]);
      }));
}

}  // namespace

const std::vector<std::string>& ShardOps() {
  static const std::vector<std::string> kOps = {"copy_", "zeros_like", "empty_like",
                                                "clone", "to",         "add"};
  return kOps;
}

std::unique_ptr<Row> ShardsRow(const std::string& op, const ShardsCase& spec) {
  using T = const Tensor&;
  const RowInfo carved{.ours = kCarved, .baseline = LoopName(spec), .bytes = BytesOf(spec)};
  if (op == "copy_") return CopyRow(spec);
  using All = const Tensors&;
  const std::array all_sizes{spec.shards, spec.rows, spec.cols};
  if (op == "zeros_like") {
    return NewShardsRow(
        spec, carved, [](T x) { return at::zeros_like(x); },
        [=](All) { return at::zeros(all_sizes); });
  }
  if (op == "empty_like") {
    return NewShardsRow(
        spec, {.ours = kCarved, .baseline = LoopName(spec)}, [](T x) { return at::empty_like(x); },
        [=](All) { return at::empty(all_sizes); }, SameShape);
  }
  if (op == "clone") {
    return NewShardsRow(
        spec, carved, [](T x) { return x.clone(); }, [](All all) { return at::stack(all); });
  }
  if (op == "to") {
    return NewShardsRow(
        spec, carved, [](T x) { return x.to(at::kHalf); },
        [](All all) { return at::stack(all).to(at::kHalf); });
  }
  Require(op == "add", "unknown op " + op);
  return NewShardsRow(
      spec, {.baseline = LoopName(spec), .bytes = BytesOf(spec)}, [](T x) { return x + x; },
      [](All all) {
        const Tensor x = at::stack(all);
        return x.add_(x);
      });
}

std::unique_ptr<Row> EmptyViewRow(int64_t shards) {
  constexpr int64_t kRows = 1 << 20;
  const int64_t cols = 4 * shards;
  const ShardingPlan plan({.sharding = Sharding::kColumnWise,
                           .rows = kRows,
                           .cols = cols,
                           .world_size = shards + 1,
                           .col_block = 4});
  const auto ours = [=] { return ShardedTensor(plan, /*rank=*/shards, {}); };
  const auto meta = [=] { return at::empty_strided({kRows, cols}, {cols, 1}, at::kMeta); };
  const auto check = [=] {
    const ShardedTensor view = ours();
    const Tensor expected = meta();
    Require(view.shards().empty() && view.sizes() == expected.sizes() &&
                view.strides() == expected.strides(),
            "does not report the global size and stride");
  };
  return WithOverhead(
      MakeRow({.baseline = "a meta tensor of the global size and stride"}, check, ours, meta));
}

}  // namespace recperf::bench
