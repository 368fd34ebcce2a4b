#include "bench/baselines/aten_tbe.h"

#include <ATen/ATen.h>

#include <cmath>
#include <optional>
#include <utility>

namespace recperf::bench {
namespace {

at::Tensor PoolTable(const at::Tensor& table, Pooling pooling, const at::Tensor& indices,
                     const at::Tensor& offsets, const at::Tensor& weights) {
  const bool weighted = weights.defined();
  if (pooling == Pooling::kNone) {
    const at::Tensor rows = at::embedding(table, indices, /*padding_idx=*/-1,
                                          /*scale_grad_by_freq=*/false, /*sparse=*/true);
    return weighted ? rows * weights.unsqueeze(1) : rows;
  }
  // at::embedding_bag takes weights only for sums.
  const bool mean = pooling == Pooling::kMean;
  const at::Tensor pooled = std::get<0>(at::embedding_bag(
      table, indices, offsets, /*scale_grad_by_freq=*/false, /*mode=*/mean && !weighted ? 1 : 0,
      /*sparse=*/true, weighted ? weights.to(table.dtype()) : weights,
      /*include_last_offset=*/true));
  return mean && weighted ? pooled / offsets.diff().clamp_min(1).unsqueeze(1) : pooled;
}

// The distinct ids of one table, and the sum of the gradients of each.
std::pair<at::Tensor, at::Tensor> RowGradients(at::Tensor grad_output, Pooling pooling,
                                               const at::Tensor& indices, const at::Tensor& offsets,
                                               const at::Tensor& weights) {
  const auto [sorted, order] = indices.sort();
  const auto [rows, unused, counts] =
      at::unique_consecutive(sorted, /*return_inverse=*/false, /*return_counts=*/true);
  at::Tensor sources = order;
  if (pooling != Pooling::kNone) {
    const at::Tensor lengths = offsets.diff();
    // A plain integer would select the overload that repeats each length.
    const std::optional<int64_t> output_size = indices.numel();
    sources = at::repeat_interleave(lengths, output_size).index_select(0, order);
    if (pooling == Pooling::kMean) grad_output = grad_output / lengths.clamp_min(1).unsqueeze(1);
  }
  const at::Tensor sums =
      std::get<0>(at::embedding_bag(grad_output, sources, counts.cumsum(0).sub_(counts),
                                    /*scale_grad_by_freq=*/false, /*mode=*/0, /*sparse=*/false,
                                    weights.defined() ? weights.index_select(0, order) : weights));
  return {rows, sums};
}

// state = beta * state + (1 - beta) * value, for those rows. Returns their new state.
at::Tensor Blend(const at::Tensor& state, const at::Tensor& rows, const at::Tensor& value,
                 double beta) {
  at::Tensor blended = state.index_select(0, rows).lerp_(value, 1 - beta);
  state.index_copy_(0, rows, blended);
  return blended;
}

}  // namespace

AtenTbe::AtenTbe(std::vector<at::Tensor> tables, TbeConfig config,
                 std::vector<std::vector<int64_t>> batch_sizes)
    : tables_(std::move(tables)), config_(std::move(config)), batch_sizes_(std::move(batch_sizes)) {
  const OptimizerKind kind = config_.optimizer.kind;
  for (const at::Tensor& table : tables_) {
    const auto zeros = [&table](at::IntArrayRef sizes) {
      return table.new_zeros(sizes, at::kFloat);
    };
    if (kind == OptimizerKind::kRowwiseAdagrad) {
      first_states_.push_back(zeros({table.size(0)}));
    } else if (kind != OptimizerKind::kSgd) {
      first_states_.push_back(zeros(table.sizes()));
    }
    if (IsAdam(kind)) {
      second_states_.push_back(
          zeros({table.size(0), kind == OptimizerKind::kAdam ? table.size(1) : 1}));
    }
  }
}

std::vector<at::Tensor> AtenTbe::WideStates(size_t table) const {
  std::vector<at::Tensor> wide;
  for (const std::vector<at::Tensor>* states : {&first_states_, &second_states_}) {
    if (!states->empty() && (*states)[table].sizes() == tables_[table].sizes())
      wide.push_back((*states)[table]);
  }
  return wide;
}

at::Tensor AtenTbe::Pool(at::TensorList tables, const Inputs& inputs) const {
  std::vector<at::Tensor> pooled;
  pooled.reserve(tables.size());
  for (size_t t = 0; t < tables.size(); ++t) {
    pooled.push_back(PoolTable(tables[t], config_.tables[t].pooling, inputs.indices[t],
                               inputs.offsets[t], inputs.weights[t]));
  }
  if (!batch_sizes_.empty()) {
    const size_t ranks = batch_sizes_[0].size();
    std::vector<at::Tensor> blocks(ranks * tables.size());
    for (size_t t = 0; t < tables.size(); ++t) {
      const std::vector<at::Tensor> by_rank = pooled[t].split_with_sizes(batch_sizes_[t]);
      for (size_t r = 0; r < ranks; ++r) blocks[r * tables.size() + t] = by_rank[r].flatten();
    }
    return at::cat(blocks);
  }
  const int64_t dim = config_.tables[0].pooling == Pooling::kNone ? 0 : 1;
  return pooled.size() == 1 ? pooled[0] : at::cat(pooled, dim);
}

// Tables that do not require grad take ATen's faster, forward-only path.
at::Tensor AtenTbe::Lookup(const Inputs& inputs) const { return Pool(tables_, inputs); }

at::Tensor AtenTbe::Change(size_t table, const at::Tensor& rows, const at::Tensor& gradient) {
  const OptimizerConfig& optimizer = config_.optimizer;
  const double rate = -optimizer.learning_rate;
  if (optimizer.kind == OptimizerKind::kSgd) return gradient.mul_(rate);
  if (optimizer.kind == OptimizerKind::kRowwiseAdagrad) {
    const at::Tensor& sums = first_states_[table];
    sums.index_add_(0, rows,
                    at::linalg_vector_norm(gradient, 2, 1).square_().div_(gradient.size(1)));
    const at::Tensor scale = sums.index_select(0, rows).sqrt_().add_(optimizer.eps);
    return gradient.mul_(scale.reciprocal_().mul_(rate).unsqueeze(1));
  }
  if (optimizer.kind == OptimizerKind::kAdagrad) {
    const at::Tensor sums = first_states_[table].index_select(0, rows).addcmul_(gradient, gradient);
    first_states_[table].index_copy_(0, rows, sums);
    return gradient.mul_(rate).div_(sums.sqrt_().add_(optimizer.eps));
  }
  at::Tensor squares = gradient.square();
  if (optimizer.kind == OptimizerKind::kPartialRowwiseAdam) squares = squares.mean(1, true);
  const at::Tensor m = Blend(first_states_[table], rows, gradient, optimizer.beta1);
  const at::Tensor v = Blend(second_states_[table], rows, squares, optimizer.beta2);
  v.div_(1 - std::pow(optimizer.beta2, steps_)).sqrt_().add_(optimizer.eps);
  return m.div_(v.mul_((1 - std::pow(optimizer.beta1, steps_)) / rate));
}

at::Tensor AtenTbe::Train(const Inputs& inputs, const at::Tensor& grad_output) {
  std::vector<at::Tensor> leaves;
  leaves.reserve(tables_.size());
  for (const at::Tensor& table : tables_) leaves.push_back(table.detach().requires_grad_());
  const at::Tensor output = Pool(leaves, inputs);
  output.backward(grad_output);

  ++steps_;
  for (size_t t = 0; t < tables_.size(); ++t) {
    const at::Tensor grad = leaves[t].grad().coalesce();
    Update(t, grad.indices()[0], grad.values().to(at::kFloat));
  }
  return output.detach();
}

std::vector<at::Tensor> AtenTbe::ByTable(const Inputs& inputs,
                                         const at::Tensor& grad_output) const {
  std::vector<int64_t> extents;
  if (batch_sizes_.empty()) {
    const bool pooled = config_.tables[0].pooling != Pooling::kNone;
    for (size_t t = 0; t < tables_.size(); ++t)
      extents.push_back(pooled ? tables_[t].size(1) : inputs.indices[t].numel());
    return grad_output.split_with_sizes(extents, pooled ? 1 : 0);
  }
  for (size_t r = 0; r < batch_sizes_[0].size(); ++r) {
    for (size_t t = 0; t < tables_.size(); ++t)
      extents.push_back(batch_sizes_[t][r] * tables_[t].size(1));
  }
  const std::vector<at::Tensor> blocks = grad_output.split_with_sizes(extents);
  std::vector<at::Tensor> gradients;
  for (size_t t = 0; t < tables_.size(); ++t) {
    std::vector<at::Tensor> own;
    for (size_t i = t; i < blocks.size(); i += tables_.size()) own.push_back(blocks[i]);
    gradients.push_back(at::cat(own).view({-1, tables_[t].size(1)}));
  }
  return gradients;
}

at::Tensor AtenTbe::TrainByHand(const Inputs& inputs, const at::Tensor& grad_output) {
  at::Tensor output = Lookup(inputs);
  ++steps_;
  const std::vector<at::Tensor> gradients = ByTable(inputs, grad_output);
  for (size_t t = 0; t < tables_.size(); ++t) {
    const auto [rows, gradient] =
        RowGradients(gradients[t].contiguous(), config_.tables[t].pooling, inputs.indices[t],
                     inputs.offsets[t], inputs.weights[t]);
    Update(t, rows, gradient);
  }
  return output;
}

void AtenTbe::Update(size_t table, const at::Tensor& rows, const at::Tensor& gradient) {
  // With a factor of its own, index_add_ takes twice as long.
  tables_[table].index_add_(0, rows, Change(table, rows, gradient).to(tables_[table].dtype()));
}

}  // namespace recperf::bench
