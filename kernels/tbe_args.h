// What the embedding kernels work on. They find rows only by number: an id for a dense table, a
// cache slot for one on SSD. That is why both give the same bits.

#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/host_device.h"
#include "kernels/tbe_kinds.h"

namespace recperf::kernels {

// The same part of every row: its weights, or one optimizer state.
struct Field {
  std::byte* data;
  int64_t stride;  // in bytes
  Precision precision;

  RECPERF_HOST_DEVICE std::byte* At(int64_t row) const { return data + row * stride; }
  bool operator==(const Field&) const = default;
};

struct RowArray {
  Field weights;
  Field momentum1;  // Adagrad's sum of squares, or Adam's m
  Field momentum2;  // Adam's v
  int64_t rows;
  int64_t dim;
  bool operator==(const RowArray&) const = default;
};

// Bag b holds the positions offsets[b] to offsets[b + 1] - 1 of the other arrays.
struct Bags {
  const int64_t* offsets;
  int64_t num_bags;
  const int64_t* rows;          // negative for a pruned id
  const int64_t* ids;           // they only key stochastic rounding
  const float* sample_weights;  // may be null
  int64_t num_ids;
};

// The features of a batch own rising ranges of its bags. If batch sizes vary, each rank's part of a
// feature counts as one.
struct Feature {
  RowArray table;
  int64_t table_index;
  int64_t first_bag;
  int64_t end_bag;
  int64_t out_offset;
  int64_t out_stride;
  bool mean;

  // The float at which a bag starts in the output, and in its gradient.
  RECPERF_HOST_DEVICE int64_t OutputOf(int64_t bag) const {
    return out_offset + (bag - first_bag) * out_stride;
  }
  bool operator==(const Feature&) const = default;
};

// One step's settings, in the form that row_rules.h wants.
struct Optimizer {
  OptimizerKind kind;
  float learning_rate;  // Adam's includes the bias correction of m
  float eps;
  float beta1;
  float beta2;
  float unbias2;       // 1 / (1 - beta2^t)
  float keep;          // 1 - learning_rate * decoupled weight decay
  float l2;            // the Adagrads' L2 weight decay
  float max_norm;      // 0 for none
  float max_gradient;  // infinite for none
  bool stochastic_rounding;
  uint64_t seed;
  int64_t step;
};

// Copies `count` rows of `bytes` each between an array and a buffer in which they are adjacent.
struct RowMoves {
  std::byte* array;
  int64_t stride;
  const int64_t* rows;  // distinct, if they are written
  int64_t count;
  std::byte* packed;
  int64_t bytes;
  bool into_array;
};

}  // namespace recperf::kernels
