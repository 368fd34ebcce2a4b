#include "bench/tbe_rows/expected_step.h"

#include <ATen/ATen.h>

#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// The two sides add in different orders, and ours may round its weights either way.
void RequireClose(const at::Tensor& actual, const at::Tensor& expected, const char* whose,
                  const char* what) {
  const double largest = expected.numel() == 0 ? 0 : expected.abs().max().item<double>();
  const double rounding = actual.scalar_type() == at::kBFloat16 ? 0x1p-7
                          : actual.scalar_type() == at::kHalf   ? 0x1p-10
                                                                : 0;
  Require(actual.to(at::kCPU, at::kFloat)
              .allclose(expected, /*rtol=*/1e-4 + rounding, /*atol=*/1e-4 * largest),
          StrFormat("{} {} differ from ATen's", whose, what));
}

std::vector<at::Tensor> FloatCopies(at::TensorList tensors) {
  std::vector<at::Tensor> copies;
  for (const at::Tensor& tensor : tensors)
    copies.push_back(tensor.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true));
  return copies;
}

}  // namespace

ExpectedStep::ExpectedStep(const Model& model, at::TensorList tables, const TensorBatch& batch,
                           bool train)
    : model_(model) {
  for (size_t t = 0; t < tables.size(); ++t) {
    const auto [unique, inverse] =
        at::_unique(batch.table_indices[t].cpu(), true, /*return_inverse=*/true);
    ids_.push_back(unique.to(tables[t].device()));
    positions_.push_back(inverse);
    offsets_.push_back(batch.table_offsets[t].cpu());
    const at::Tensor& weights = batch.table_weights[t];
    weights_.push_back(weights.defined() ? weights.cpu() : weights);
  }
  if (train) before_ = RowsOf(tables);
  after_ = FloatCopies(train ? before_ : RowsOf(tables));
  AtenTbe reference(after_, model.config, model.batch_sizes);
  if (train) grad_output_ = batch.grad_output.cpu();
  output_ = train ? reference.Train(Inputs(), grad_output_) : reference.Lookup(Inputs());
}

std::vector<at::Tensor> ExpectedStep::RowsOf(at::TensorList tables) const {
  std::vector<at::Tensor> rows;
  rows.reserve(tables.size());
  for (size_t t = 0; t < tables.size(); ++t)
    rows.push_back(tables[t].index_select(0, ids_[t]).cpu());
  return rows;
}

void ExpectedStep::RequireOutput(const at::Tensor& output, const char* whose) const {
  RequireClose(output, output_, whose, "pooled embeddings");
}

void ExpectedStep::RequireRows(at::TensorList tables, const char* whose) const {
  for (size_t t = 0; t < tables.size(); ++t)
    RequireClose(tables[t].index_select(0, ids_[t]), after_[t], whose, "weights");
}

void ExpectedStep::RequireSameByHand() const {
  const std::vector<at::Tensor> rows = FloatCopies(before_);
  AtenTbe(rows, model_.config, model_.batch_sizes).TrainByHand(Inputs(), grad_output_);
  for (size_t t = 0; t < rows.size(); ++t)
    RequireClose(rows[t], after_[t], "the baseline's", "weights");
}

}  // namespace recperf::bench
