// The benchmarks of the wrappers family. All tensors are float32 on the CPU.

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "bench/harness/row.h"

namespace recperf::bench {

// A [rows, cols] tensor whose columns are divided evenly among the keys.
struct KeyedCase {
  int64_t rows = 4;
  int64_t cols = 8;
  int64_t keys = 2;
};

// One op of each family: add, mul, relu, fallback, in_place, ...
const std::vector<std::string>& KeyedOps();
std::unique_ptr<Row> KeyedRow(const std::string& op, const KeyedCase& spec);

enum class RegroupMode { kPlanned, kUnplanned, kWithBackward };
// The keys are split between two inputs, and shuffled into two groups.
std::unique_ptr<Row> RegroupRow(RegroupMode mode, const KeyedCase& spec, uint64_t seed);

// Column blocks of [rows, cols] each.
struct ShardsCase {
  int64_t shards = 1;
  int64_t rows = 4;
  int64_t cols = 8;
};

// copy_, zeros_like, empty_like, clone, to, add.
const std::vector<std::string>& ShardOps();
std::unique_ptr<Row> ShardsRow(const std::string& op, const ShardsCase& spec);

// The view of a rank that holds none of a table's `shards` shards.
std::unique_ptr<Row> EmptyViewRow(int64_t shards);

// Eight tables of 128 columns and `mib` MiB in all. Files go in a scratch folder in `parent`.
struct CheckpointCase {
  int64_t mib = 16;
  std::filesystem::path parent;
};

std::unique_ptr<Row> StageRow(const CheckpointCase& spec);
std::unique_ptr<Row> SaveRow(const CheckpointCase& spec);
// Saved row-wise by four ranks; loaded by the middle one of three, or one of two column-wise.
std::unique_ptr<Row> LoadRow(const CheckpointCase& spec, bool column_wise);

}  // namespace recperf::bench
