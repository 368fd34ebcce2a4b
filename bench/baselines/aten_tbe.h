#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lib/tbe/config.h"

namespace recperf::bench {

// Embedding tables as a user of plain libtorch would train them: at::embedding_bag with sparse
// gradients, autograd, and the optimizer in ATen ops. One feature per table. It has no weight
// decay, clipping or stochastic rounding.
class AtenTbe {
 public:
  // Trains `tables` in place. Of `config` it takes the optimizer and each table's pooling.
  // `batch_sizes` is empty, or LookupOptions::batch_size_per_feature_per_rank of every batch.
  AtenTbe(std::vector<at::Tensor> tables, TbeConfig config,
          std::vector<std::vector<int64_t>> batch_sizes = {});

  // For each table its ids, offsets into them that start at 0 and include the end, and per-sample
  // weights, which may be undefined.
  struct Inputs {
    at::TensorList indices;
    at::TensorList offsets;
    at::TensorList weights;
  };

  // The output has the tables' dtype.
  at::Tensor Lookup(const Inputs& inputs) const;
  at::Tensor Train(const Inputs& inputs, const at::Tensor& grad_output);
  // The same step as a skilled user would write it, with no autograd and no gradient for each id:
  // the ids are sorted, and at::embedding_bag then sums the output's gradient for each distinct
  // one.
  at::Tensor TrainByHand(const Inputs& inputs, const at::Tensor& grad_output);

  // A table's optimizer states that have a value for each weight.
  std::vector<at::Tensor> WideStates(size_t table) const;

 private:
  at::Tensor Pool(at::TensorList tables, const Inputs& inputs) const;
  // Each table's part of the output's gradient, with a row for each bag.
  std::vector<at::Tensor> ByTable(const Inputs& inputs, const at::Tensor& grad_output) const;
  void Update(size_t table, const at::Tensor& rows, const at::Tensor& gradient);
  // Updates the state of `rows`, and returns what to add to their weights. Overwrites `gradient`.
  at::Tensor Change(size_t table, const at::Tensor& rows, const at::Tensor& gradient);

  std::vector<at::Tensor> tables_;
  TbeConfig config_;
  std::vector<std::vector<int64_t>> batch_sizes_;
  std::vector<at::Tensor> first_states_;
  std::vector<at::Tensor> second_states_;
  int64_t steps_ = 0;
};

}  // namespace recperf::bench
