// The settings of table-batched embeddings (TBE). Needs no libtorch.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/tbe_kinds.h"
#include "lib/cache/options.h"
#include "lib/store/row_store.h"

namespace recperf {

enum class Pooling {
  kSum,
  kMean,
  kNone,  // the output is [ids, dim]; for all tables or none, and they need equal dims
};

enum class Pages {
  kHuge,     // where the system allows; random reads then rarely miss the TLB
  kDefault,  // libtorch's own memory
};

// What to do about an id outside its table, and about offsets that do not rise from 0 to the number
// of ids. The caller's tensors are never changed.
enum class BoundsCheck {
  kFatal,    // throw, and change nothing
  kWarning,  // as kIgnore, but count it, and warn the first time
  kIgnore,   // use id 0, and clamp the offsets
  kNone,     // REQUIRES: the ids are valid. Bad offsets still throw.
  // The lookup is as with kIgnore, but its update is left out, and a later lookup throws. Ids on a
  // GPU are then never waited for.
  kDeferred,
};

// For SGD and the Adagrads. Both Adams decay as kDecouple, whatever the mode.
enum class WeightDecayMode {
  kNone,      // weight_decay has no effect
  kL2,        // weight_decay * w is added to the gradient
  kDecouple,  // w is multiplied by 1 - learning_rate * weight_decay
};

// For TableConfig::rows: every id from 0 to 2^63 - 1 is a row. It needs an SSD TBE, with optimizer
// offloading or SGD.
inline constexpr int64_t kUnboundedRows = -1;

struct TableConfig {
  int64_t rows = 0;
  int64_t dim = 0;   // 1 to 8,192
  std::string name;  // optional; names that are given must differ
  Pooling pooling = Pooling::kSum;
  Precision precision = Precision::kFloat32;  // of the stored weights; sums are float32
  // Each replaces that of the TbeConfig.
  std::optional<float> init_lower;
  std::optional<float> init_upper;
  // A row that none of the last so many steps, nor the one before them, has updated is erased. It
  // costs up to 70 bytes of host memory for each row that has not yet expired. None or 0: never.
  std::optional<int64_t> expire_after_steps;
};

// docs/tbe.md has the formulas.
struct OptimizerConfig {
  float learning_rate = 0.01F;
  float eps = 1e-8F;
  OptimizerKind kind = OptimizerKind::kRowwiseAdagrad;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float weight_decay = 0;
  WeightDecayMode weight_decay_mode = WeightDecayMode::kNone;
  // If above 0, an updated row whose 2-norm exceeds it is scaled down to it.
  float max_norm = 0;
  // Clamps each element of the output's gradient to +-max_gradient.
  bool gradient_clipping = false;
  float max_gradient = 1;
  // Of the Adams' m and v: float32 or bfloat16.
  Precision momentum1_precision = Precision::kFloat32;
  Precision momentum2_precision = Precision::kFloat32;
};

struct TbeConfig {
  std::vector<TableConfig> tables;
  // The table that each feature reads; features may share one. Empty: one feature per table.
  std::vector<int64_t> feature_table_map;
  OptimizerConfig optimizer;
  // A row's first weights are uniform in this range, and depend only on seed, table and id.
  uint64_t seed = 0;
  float init_lower = -0.01F;
  float init_upper = 0.01F;
  // For 16-bit weights and states. It is keyed by seed, table, id, step and column, so it repeats.
  // Off, they round to nearest, which loses updates of less than half their spacing.
  bool stochastic_rounding = true;
  BoundsCheck bounds_check = BoundsCheck::kFatal;
  // The CUDA device that computes, and holds the tables or the row cache. -1 is the CPU.
  int64_t gpu = -1;
  // Sums are float32, and are then rounded to this.
  Precision output_dtype = Precision::kFloat32;
};

struct SsdConfig {
  StoreOptions store;
  // Rows kept in memory; 0 leaves that to cache_bytes. The batches in flight may exceed both for as
  // long as they need to.
  int64_t cache_rows = 0;
  // On: optimizer state is part of the stored row, and memory does not grow with the tables.
  // Off: the state of all rows stays in host memory.
  bool enable_optimizer_offloading = false;
  // How many batches Prefetch may run ahead of the next one, 0 to 4. Each pins its rows in memory.
  int64_t prefetch_depth = 1;
  WriteBack write_back = WriteBack::kDirtyRows;
  CachePolicy cache_policy = CachePolicy::kLru;
  // Rows that host memory keeps after they have left the cache, before they go to the store.
  int64_t host_tier_rows = 0;
  // What the cached rows may take on the device that computes; 0 leaves that to cache_rows.
  int64_t cache_bytes = 0;
  // Makes all rows as wide as the widest table's, as FBGEMM does. For comparisons.
  bool pad_rows = false;
};

// Returns the config with feature_table_map filled in. Throws InputError, naming the setting.
TbeConfig Validated(TbeConfig config);
void Validate(const OptimizerConfig& optimizer);
void Validate(const SsdConfig& ssd, const TbeConfig& config);

struct InitRange {
  float lower;
  float upper;
  bool operator==(const InitRange&) const = default;
};

// Of a table's first weights.
InitRange InitRangeOf(const TbeConfig& config, int64_t table);

// The sum of the features' dimensions; without pooling, their one dimension. REQUIRES: validated.
int64_t OutputWidth(const TbeConfig& config);

// "table 2", or "table 2 (clicks)".
std::string TableLabel(const TbeConfig& config, int64_t table);

}  // namespace recperf
