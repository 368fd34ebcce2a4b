// What the TBE tests compare with: ATen for the dense TBE, and the dense TBE for the SSD one.

#pragma once

#include <ATen/ATen.h>

#include <filesystem>

#include "lib/tbe/ssd_tbe.h"
#include "tests/lib/tbe/random_model.h"

namespace recperf {

// Trains one step through autograd, and expects what double precision and dense gradients give from
// the same rows: the output, the per-sample weights' gradient, and every row. The TBE gets its
// inputs on `device`.
void ExpectStepLikeAten(Tbe& tbe, const RandomBatch& batch, at::Device device = at::kCPU);

// In double precision, with the float32 rows of each table.
at::Tensor PoolLikeAten(const TbeConfig& config, const std::vector<at::Tensor>& weights,
                        const RandomBatch& batch);
// Within one step of a 16-bit type, since it may be rounded either way.
bool Close(const at::Tensor& actual, const at::Tensor& expected);

bool SameBits(const at::Tensor& a, const at::Tensor& b);
void ExpectSameRows(Tbe& actual, Tbe& expected);

// Trains a dense TBE and an SSD one with random settings side by side, with prefetches that are
// never used, eval batches, held gradients, expiry, erasing, flushes and a reopening, and expects
// the same bits.
void ExpectSsdEqualsDense(RandomModel& model, TbeConfig config, bool offloading,
                          const std::filesystem::path& folder);

// The setting of FBGEMM's field cases: all weights 1, learning rate 0.5, eps 0.
inline TbeConfig Ones(int64_t rows = 100, int64_t dim = 4) {
  return {.tables = {{rows, dim}}, .optimizer = {0.5F, 0}, .init_lower = 1, .init_upper = 1};
}

// One bag, with a gradient of ones.
void Train(Tbe& tbe, const at::Tensor& ids);

}  // namespace recperf
