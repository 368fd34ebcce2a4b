// Seeded random configs and batches for the TBE tests.

#pragma once

#include <ATen/ATen.h>

#include <numeric>
#include <random>
#include <vector>

#include "lib/tbe/tbe.h"

namespace recperf {

struct RandomBatch {
  at::Tensor indices;
  at::Tensor offsets;
  at::Tensor sample_weights;  // may be undefined
  at::Tensor grad_output;
  LookupOptions options;

  RandomBatch To(at::Device device) const {
    return {indices.to(device), offsets.to(device),
            sample_weights.defined() ? sample_weights.to(device) : sample_weights,
            grad_output.to(device), options};
  }
};

// Mixed dimensions, pooling, precision and initial ranges, shared and empty tables, variable
// batches, empty bags, pruned and repeated ids, and every optimizer setting. Consecutive seeds go
// through the optimizers.
class RandomModel {
 public:
  explicit RandomModel(uint64_t seed, int64_t most_bags = 400)
      : random_(seed), most_bags_(most_bags) {
    // at::manual_seed would also ask for every GPU's generator.
    at::Generator(at::globalContext().defaultGenerator(at::kCPU)).set_current_seed(seed);
    config_ = {.optimizer = DrawOptimizer(static_cast<OptimizerKind>(seed % 5)),
               .seed = seed,
               .init_lower = -1,
               .init_upper = 1,
               .stochastic_rounding = Below(4) > 0,
               .output_dtype = static_cast<Precision>(Below(5) % 3)};
    constexpr int64_t kDims[] = {1, 4, 6, 16, 33, 64, 128, 255, 300};
    const bool unpooled = Below(6) == 0;
    for (int64_t t = 0, tables = 1 + Below(5); t < tables; ++t) {
      TableConfig table{.rows = 1 + Below(Below(2) == 0 ? 40 : 3000),
                        .dim = kDims[Below(std::ssize(kDims))],
                        .pooling = Below(3) == 0 ? Pooling::kMean : Pooling::kSum,
                        .precision = static_cast<Precision>(Below(4) % 3)};
      if (Below(10) == 0) table.rows = 0;
      if (Below(3) == 0) table.init_upper = 0.25F;
      if (unpooled) table.pooling = Pooling::kNone;
      if (unpooled && t > 0) table.dim = config_.tables[0].dim;
      config_.tables.push_back(table);
      config_.feature_table_map.push_back(t);
      if (Below(2) == 0) config_.feature_table_map.push_back(Below(t + 1));
    }
  }

  const TbeConfig& config() const { return config_; }
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  RandomBatch NextBatch() {
    const bool pooled = config_.tables[0].pooling != Pooling::kNone;
    const int64_t size = Below(Below(4) == 0 ? most_bags_ : 12);
    const int64_t ranks = pooled && Below(3) == 0 ? 1 + Below(3) : 0;
    RandomBatch batch;
    std::vector<int64_t> ids;
    std::vector<int64_t> offsets{0};
    int64_t floats = 0;
    for (const int64_t t : config_.feature_table_map) {
      const TableConfig& table = config_.tables[t];
      std::vector<int64_t> by_rank(ranks);
      for (int64_t& own : by_rank) own = Below(1 + size / 2);
      const int64_t bags = ranks > 0 ? std::reduce(by_rank.begin(), by_rank.end()) : size;
      if (ranks > 0) batch.options.batch_size_per_feature_per_rank.push_back(by_rank);
      floats += bags * table.dim;
      for (int64_t bag = 0; bag < bags; ++bag) {
        for (int64_t n = Below(9); n > 0; --n)
          ids.push_back(table.rows == 0 || Below(30) == 0 ? kPrunedId : Below(table.rows));
        offsets.push_back(std::ssize(ids));
      }
    }
    for (size_t f = Below(3) == 0 ? config_.feature_table_map.size() : 0; f > 0; --f)
      batch.options.feature_requires_grad.push_back(Below(2) == 0);
    const at::ScalarType dtype = Below(2) == 0 ? at::kInt : at::kLong;
    batch.indices = at::tensor(ids, at::kLong).to(dtype);
    batch.offsets = at::tensor(offsets, at::kLong).to(dtype);
    if (Below(2) == 0) batch.sample_weights = at::rand({std::ssize(ids)}).to(kFloats[Below(4) % 3]);
    batch.grad_output = !pooled     ? at::randn({std::ssize(ids), config_.tables[0].dim})
                        : ranks > 0 ? at::randn({floats})
                                    : at::randn({OutputWidth(config_), size}).t();
    batch.grad_output = batch.grad_output.to(kFloats[static_cast<int>(config_.output_dtype)]);
    return batch;
  }

  // By Precision.
  static constexpr at::ScalarType kFloats[] = {at::kFloat, at::kHalf, at::kBFloat16};

 private:
  OptimizerConfig DrawOptimizer(OptimizerKind kind) {
    const auto state = [&] {
      return IsAdam(kind) && Below(2) == 0 ? Precision::kBFloat16 : Precision::kFloat32;
    };
    return {.learning_rate = 0.5F,
            .eps = 0.01F,
            .kind = kind,
            .beta1 = 0.8F,
            .beta2 = 0.95F,
            .weight_decay = Below(4) == 0 ? 0 : 0.1F,
            .weight_decay_mode = static_cast<WeightDecayMode>(Below(3)),
            .max_norm = Below(3) == 0 ? 2.5F : 0,
            .gradient_clipping = Below(3) == 0,
            .max_gradient = 0.7F,
            .momentum1_precision = state(),
            .momentum2_precision = state()};
  }

  std::mt19937_64 random_;
  int64_t most_bags_;
  TbeConfig config_;
};

inline at::Tensor Ids(const std::vector<int64_t>& ids) { return at::tensor(ids, at::kLong); }

}  // namespace recperf
