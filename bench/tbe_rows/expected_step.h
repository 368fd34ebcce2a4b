// What a dense benchmark's lookup or first step must give, by ATen on the CPU. It works on float32
// copies of just the rows in the batch, so it needs no second set of tables.

#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "bench/baselines/aten_tbe.h"
#include "bench/tbe_rows/model.h"
#include "bench/tbe_rows/trainer.h"

namespace recperf::bench {

class ExpectedStep {
 public:
  // Call it before `tables` change. `model` must outlive it.
  ExpectedStep(const Model& model, at::TensorList tables, const TensorBatch& batch, bool train);

  // Each of these fails the benchmark if something differs.
  void RequireOutput(const at::Tensor& output, const char* whose) const;
  void RequireRows(at::TensorList tables, const char* whose) const;
  // Trains with AtenTbe::TrainByHand.
  void RequireSameByHand() const;

 private:
  std::vector<at::Tensor> RowsOf(at::TensorList tables) const;
  AtenTbe::Inputs Inputs() const { return {positions_, offsets_, weights_}; }

  const Model& model_;
  std::vector<at::Tensor> ids_;  // distinct, by table, on the tables' device
  std::vector<at::Tensor> positions_;
  std::vector<at::Tensor> offsets_;
  std::vector<at::Tensor> weights_;
  at::Tensor grad_output_;
  std::vector<at::Tensor> before_;
  std::vector<at::Tensor> after_;
  at::Tensor output_;
};

}  // namespace recperf::bench
