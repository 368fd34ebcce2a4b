#include "tests/lib/tbe/checks.h"

#include <ATen/Parallel.h>
#include <gtest/gtest.h>

#include <cmath>
#include <deque>
#include <map>

#include "lib/tbe/dense_tbe.h"

namespace recperf {
namespace {

// A table's weights, then its states.
std::vector<at::Tensor> RowsOf(Tbe& tbe, int64_t table) {
  const at::Tensor ids = at::arange(tbe.config().tables[table].rows);
  std::vector<at::Tensor> parts{tbe.Weights(table, ids)};
  for (int64_t which = 0; which < tbe.num_optimizer_states(); ++which)
    parts.push_back(tbe.OptimizerState(table, ids, which));
  return parts;
}

std::vector<int64_t> BagsOf(const TbeConfig& config, const RandomBatch& batch, size_t feature) {
  const auto& sizes = batch.options.batch_size_per_feature_per_rank;
  if (!sizes.empty()) return sizes[feature];
  return {(batch.offsets.numel() - 1) / std::ssize(config.feature_table_map)};
}

// Counts each row's uses in `uses`. Both that and `weights` end with a row for the pruned ids.
at::Tensor Pool(const TbeConfig& config, const std::vector<at::Tensor>& weights,
                const RandomBatch& batch, const at::Tensor& sample_weights,
                std::vector<at::Tensor>& uses) {
  const at::Tensor offsets = batch.offsets.to(at::kLong);
  const std::vector<bool>& learned = batch.options.feature_requires_grad;
  std::vector<at::Tensor> parts;
  std::map<std::pair<size_t, size_t>, at::Tensor> by_rank;
  for (size_t f = 0, first = 0; f < config.feature_table_map.size(); ++f) {
    const int64_t t = config.feature_table_map[f];
    const std::vector<int64_t> sizes = BagsOf(config, batch, f);
    const int64_t size = std::reduce(sizes.begin(), sizes.end());
    const at::Tensor bounds = offsets.narrow(0, static_cast<int64_t>(first), size + 1);
    first += size;
    const auto mine = [&](const at::Tensor& all) {
      return all.slice(0, bounds[0].item<int64_t>(), bounds[size].item<int64_t>());
    };
    const at::Tensor ids = mine(batch.indices).to(at::kLong);
    const at::Tensor at_row = ids.remainder(weights[t].size(0));
    uses[t].index_add_(0, at_row, at::ones_like(ids));
    const at::Tensor scales =
        mine(learned.empty() || learned[f] ? sample_weights : sample_weights.detach());
    const at::Tensor rows = weights[t].index_select(0, at_row) * (scales * (ids >= 0)).unsqueeze(1);
    const at::Tensor sums = at::zeros({size, rows.size(1)}, at::kDouble)
                                .index_add(0, at::repeat_interleave(bounds.diff()), rows);
    const Pooling pooling = config.tables[t].pooling;
    parts.push_back(pooling == Pooling::kNone  ? rows
                    : pooling == Pooling::kSum ? sums
                                               : sums / bounds.diff().clamp_min(1).unsqueeze(1));
    if (batch.options.batch_size_per_feature_per_rank.empty()) continue;
    for (size_t r = 0; r < sizes.size(); ++r)
      by_rank[{r, f}] = parts.back().split_with_sizes(sizes)[r].flatten();
  }
  if (by_rank.empty()) return at::cat(parts, config.tables[0].pooling == Pooling::kNone ? 0 : 1);
  parts.clear();
  for (const auto& [place, block] : by_rank) parts.push_back(block);
  return at::cat(parts);
}

at::Tensor WithSpareRow(const at::Tensor& rows) {
  return at::cat({rows.to(at::kDouble), at::zeros({1, rows.size(1)}, at::kDouble)});
}

at::Tensor ScalesOf(const RandomBatch& batch) {
  const at::Tensor& given = batch.sample_weights;
  return (given.defined() ? given : at::ones(batch.indices.sizes())).to(at::kDouble);
}

// As if every row were in the batch.
std::vector<at::Tensor> Updated(const OptimizerConfig& o, int64_t t, std::vector<at::Tensor> parts,
                                const at::Tensor& g) {
  at::Tensor& w = parts[0];
  const double rate = o.learning_rate;
  const bool l2 = o.weight_decay_mode == WeightDecayMode::kL2;
  const double decay = o.weight_decay_mode == WeightDecayMode::kNone ? 0 : o.weight_decay;
  if (o.kind == OptimizerKind::kSgd) {
    w = w - rate * (g + decay * w);
  } else if (!IsAdam(o.kind)) {
    const bool whole = o.kind == OptimizerKind::kAdagrad;
    const at::Tensor h = l2 ? g + decay * w : g;
    parts[1] = parts[1] + (whole ? h.square() : h.square().mean(1));
    w = (l2 ? w : w * (1 - rate * decay)) -
        rate * h / ((whole ? parts[1] : parts[1].unsqueeze(1)).sqrt() + o.eps);
  } else {
    const bool whole = o.kind == OptimizerKind::kAdam;
    parts[1] = at::lerp(g, parts[1], o.beta1);
    parts[2] = at::lerp(whole ? g.square() : g.square().mean(1), parts[2], o.beta2);
    const at::Tensor m = parts[1] / (1 - std::pow(o.beta1, t));
    const at::Tensor v = (whole ? parts[2] : parts[2].unsqueeze(1)) / (1 - std::pow(o.beta2, t));
    w = w - rate * (m / (v.sqrt() + o.eps) + o.weight_decay * w);
  }
  if (o.max_norm > 0) w = at::renorm(w, 2, 0, o.max_norm);
  return parts;
}

}  // namespace

bool Close(const at::Tensor& actual, const at::Tensor& expected) {
  const at::ScalarType dtype = actual.scalar_type();
  const double step = dtype == at::kBFloat16 ? 0x1p-7 : dtype == at::kHalf ? 0x1p-10 : 0;
  return actual.sizes() == expected.sizes() &&
         actual.cpu().to(at::kDouble).allclose(expected, step + 1e-4, 1e-4);
}

at::Tensor PoolLikeAten(const TbeConfig& config, const std::vector<at::Tensor>& weights,
                        const RandomBatch& batch) {
  std::vector<at::Tensor> padded;
  std::vector<at::Tensor> uses;
  for (const at::Tensor& rows : weights) {
    padded.push_back(WithSpareRow(rows));
    uses.push_back(at::zeros({rows.size(0) + 1}, at::kLong));
  }
  return Pool(config, padded, batch, ScalesOf(batch), uses);
}

void ExpectStepLikeAten(Tbe& tbe, const RandomBatch& batch, at::Device device) {
  const TbeConfig& config = tbe.config();
  std::vector<std::vector<at::Tensor>> before;
  std::vector<at::Tensor> weights;
  std::vector<at::Tensor> uses;
  for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
    for (at::Tensor& part : before.emplace_back(RowsOf(tbe, t))) part = part.to(at::kDouble);
    weights.push_back(WithSpareRow(before[t][0]).requires_grad_());
    uses.push_back(at::zeros({config.tables[t].rows + 1}, at::kLong));
  }
  const bool weighted = batch.sample_weights.defined();
  const at::Tensor scales = ScalesOf(batch).requires_grad_();
  const at::Tensor expected = Pool(config, weights, batch, scales, uses);
  const double limit =
      config.optimizer.gradient_clipping ? config.optimizer.max_gradient : INFINITY;
  expected.backward(batch.grad_output.to(at::kDouble).clamp(-limit, limit));

  const int64_t step = tbe.steps() + 1;
  const RandomBatch moved = batch.To(device);
  const at::Tensor given = weighted ? moved.sample_weights.clone().requires_grad_() : at::Tensor();
  const at::Tensor output = tbe.Lookup(moved.indices, moved.offsets, given, batch.options);
  EXPECT_EQ(output.scalar_type(), batch.grad_output.scalar_type());
  EXPECT_TRUE(Close(output.detach(), expected));
  output.backward(batch.grad_output.to(tbe.device()));
  EXPECT_TRUE(!weighted ||
              Close(given.grad(), scales.grad().defined() ? scales.grad() : scales * 0));
  EXPECT_EQ(tbe.steps(), step);

  for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
    const std::vector<at::Tensor> wanted =
        Updated(config.optimizer, step, before[t], weights[t].grad().slice(0, 0, -1));
    const std::vector<at::Tensor> actual = RowsOf(tbe, t);
    const at::Tensor used = uses[t].slice(0, 0, -1) > 0;
    for (size_t p = 0; p < actual.size(); ++p) {
      SCOPED_TRACE(testing::Message() << "table " << t << ", part " << p);
      EXPECT_TRUE(Close(actual[p].index({used}), wanted[p].index({used})));
      EXPECT_TRUE(actual[p].index({~used}).to(at::kDouble).equal(before[t][p].index({~used})));
    }
  }
}

bool SameBits(const at::Tensor& a, const at::Tensor& b) {
  const auto bits = [](const at::Tensor& values) {
    return values.detach().cpu().view(values.element_size() == 2 ? at::kShort : at::kInt);
  };
  return a.dtype() == b.dtype() && bits(a).equal(bits(b));
}

void ExpectSameRows(Tbe& actual, Tbe& expected) {
  EXPECT_EQ(actual.steps(), expected.steps());
  for (int64_t t = 0; t < std::ssize(expected.config().tables); ++t)
    EXPECT_TRUE(std::ranges::equal(RowsOf(actual, t), RowsOf(expected, t), SameBits)) << t;
}

void ExpectSsdEqualsDense(RandomModel& model, TbeConfig config, bool offloading,
                          const std::filesystem::path& folder) {
  // On a GPU, any expiry sends the dense TBE's ids through the host too.
  const int64_t expires = config.gpu < 0 || config.seed % 2 == 0 ? 1 : 0;
  for (TableConfig& table : config.tables)
    table.expire_after_steps = expires * model.Below(2) * model.Below(4);
  const SsdConfig ssd{.store = {.directory = folder,
                                .tuning = static_cast<RocksDbTuning>(model.Below(2)),
                                .shards = 1 + model.Below(2),
                                .io_threads = 2,
                                .write_buffer_bytes = 1 << 20,
                                .kind = static_cast<StoreKind>(model.Below(2))},
                      .cache_rows = 1 + model.Below(model.Below(2) == 0 ? 8 : 500),
                      .enable_optimizer_offloading = offloading,
                      .prefetch_depth = model.Below(5),
                      .write_back = static_cast<WriteBack>(model.Below(2)),
                      .cache_policy = static_cast<CachePolicy>(model.Below(3)),
                      .host_tier_rows = model.Below(2) * model.Below(200),
                      .cache_bytes = model.Below(2) * model.Below(100'000),
                      .pad_rows = model.Below(6) == 0};
  DenseTbe dense(config);
  auto tbe = std::make_unique<SsdTbe>(config, ssd);
  const bool filled = model.Below(4) == 0;
  if (filled) tbe->InitializeAllRows();

  std::deque<RandomBatch> announced;
  std::deque<RandomBatch> coming;
  for (int step = 0; step < 14; ++step) {
    while (std::ssize(coming) <= ssd.prefetch_depth) {
      while (announced.size() < 3) {
        const RandomBatch& later = announced.emplace_back(model.NextBatch());
        if (model.Below(8) > 0) tbe->Announce(later.indices, later.offsets, later.options);
      }
      const RandomBatch& batch = coming.emplace_back(announced.front());
      announced.pop_front();
      if (model.Below(8) > 0) tbe->Prefetch(batch.indices, batch.offsets, batch.options);
    }
    const RandomBatch batch = coming.front().To(step % 4 == 1 ? at::kCPU : dense.device());
    coming.pop_front();
    if (step != 7 && model.Below(8) == 0) continue;

    const bool learns = model.Below(6) > 0;
    const bool flushes = model.Below(6) == 0;
    const bool holds = model.Below(3) == 0;
    const bool applies = model.Below(2) == 0 || step == 7;
    const int64_t table = model.Below(std::ssize(config.tables));
    const at::Tensor erased = at::randperm(config.tables[table].rows).slice(0, 0, model.Below(30));
    const auto run = [&](Tbe& side, int threads) {
      at::set_num_threads(threads);
      side.set_training(learns);
      side.HoldGradients(holds);
      at::Tensor output =
          side.Forward(batch.indices, batch.offsets, batch.sample_weights, batch.options);
      if (flushes) tbe->Flush();
      if (step % 3 == 0) side.Erase(table, erased);
      if (learns) side.Backward(batch.grad_output.contiguous());
      side.set_training(true);
      side.HoldGradients(true);
      EXPECT_TRUE(!applies || side.ApplyGradients(0.75F));
      at::set_num_threads(1);
      return output;
    };
    ASSERT_TRUE(SameBits(run(*tbe, 1 + step % 3), run(dense, 1))) << "step " << step;
    if (step == 7) {
      tbe->Checkpoint();
      tbe.reset();
      tbe = std::make_unique<SsdTbe>(config, ssd);
    }
  }
  const std::vector<TableView> views = tbe->TableViews(View::kSnapshot);
  for (int64_t t = 0; t < std::ssize(views); ++t) {
    std::vector<at::Tensor> parts{views[t].weights.clone()};
    for (const BackendTensor& state : views[t].optimizer_states) parts.push_back(state.clone());
    EXPECT_TRUE(std::ranges::equal(parts, RowsOf(dense, t), SameBits)) << t;
    if (filled || ssd.write_back == WriteBack::kEveryVictim) continue;
    EXPECT_TRUE(tbe->StoredIds(t).equal(dense.StoredIds(t))) << t;
  }
  ExpectSameRows(*tbe, dense);
}

void Train(Tbe& tbe, const at::Tensor& ids) {
  tbe.Forward(ids, Ids({0, ids.numel()}));
  tbe.Backward(at::ones({1, tbe.output_width()}));
}

}  // namespace recperf
