// The embedding kernels. They take ids and offsets unchecked, and are safe whatever those hold.
// Every pointer in their arguments must be readable by the device, and so must row 0 of each table,
// even of an empty one. Nothing here waits for it.
//
// A training step is Lookup, and beside it ListUses and ListRuns, which need no gradient. Then
// comes Update.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cuda/runtime.h"
#include "kernels/host_device.h"
#include "kernels/step_rule.h"
#include "kernels/tbe_args.h"

namespace recperf::kernels::cuda {

// An array of int32 or int64.
struct Integers {
  const void* data;
  bool wide;

  RECPERF_HOST_DEVICE int64_t operator[](int64_t i) const {
    return wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }
};

// As kernels::Bags.
struct Batch {
  Integers offsets;
  Integers rows;
  const int64_t* ids;           // null if an id is its own row
  const float* sample_weights;  // may be null
  int32_t num_bags;
  int32_t num_ids;
  bool pooled;  // if not, each id has a row of the output, and the features share one width
};

struct GpuFeature : Feature {
  bool operator==(const GpuFeature&) const = default;

  uint32_t* changed;       // null, or a bit for each row, which an update sets
  int64_t first_key;       // a row's sort key is this plus its number
  int32_t frozen_weights;  // its per-sample weights get no gradient
  int32_t quick;           // its rows suit the update that keeps them in registers
};

// What the launches need to know of all features, worked out once for each shape of batch.
struct FeatureTable {
  // `features` need neither first_key nor quick. The caller copies on_host to on_device.
  FeatureTable(std::vector<GpuFeature> features, OptimizerKind optimizer);

  std::vector<GpuFeature> on_host;
  const GpuFeature* on_device = nullptr;
  int64_t pruned_key = 0;  // above all others
  int32_t widest = 0;
  int32_t widest_quick = 0;  // 0 if none is quick
  bool all_quick = true;
};

// In pinned memory, so that the host can look at it without waiting.
struct FirstFault {
  int64_t table;  // negative if it is the offsets that are bad
  int64_t id;
  int32_t seen;  // set after the other two
};

// Where bad ids and offsets are noted. With a null `count`, they are not.
struct Faults {
  unsigned long long* count;  // `first` is written when this leaves 0
  FirstFault* first;
  bool of_ids;
  bool of_offsets;  // in Lookup
};

// Copies the offsets to `mended`, corrected as BoundsCheck::kIgnore describes.
int64_t MendedOffsetsSize(const Batch& batch);
void MendOffsets(const Batch& batch, int32_t* mended, const Faults& faults, Stream stream);

struct Output {
  void* data;
  Precision precision;
};

// The defaults are reasoned from an H100's latency and bandwidth. bench/cuda sweeps them.
struct Tuning {
  int rows_in_flight = 8;  // in a lookup, for each lane: 4 or 8
  int short_bag_ids = 2;   // up to this mean length, lanes take several bags at once
  int update_blocks_per_sm = 16;
  int mover_blocks = 16;  // leaves the other multiprocessors to the model
};

// One launch. A bad id reads row 0. Bad offsets give finite sums of the wrong rows.
void Lookup(const Batch& batch, const FeatureTable& features, Output output, const Faults& faults,
            Stream stream, const Tuning& tuning = {});

// One occurrence of a row in a batch.
struct Use {
  int64_t gradient;  // the float at which its bag's gradient starts
  float scale;
  int32_t feature;  // negative if it has no row
};

// All uses of one row. A run of over kHotUses is hot: its chunks are summed apart.
struct alignas(16) Run {
  int64_t row;
  Use head;       // its first use. If it is hot, `gradient` is the number of its first chunk
  int32_t first;  // among the sorted uses
  int32_t count;
};

struct Chunk {
  int32_t first;
  int32_t count;
};

inline constexpr int kHotUses = 32;

struct UseCounts {
  int32_t faulty;  // the batch has a bad id or offset, and its update is to do nothing
  int32_t quick_runs;
  int32_t other_runs;
  int32_t chunks;
};

// All that a backward pass needs, in one block of device memory whose size does not depend on the
// values of the batch.
struct Listing {
  // With a null `block`, it only sets `bytes`.
  Listing(const Batch& batch, const FeatureTable& features, std::byte* block);

  // The batch, since its owner may overwrite it before the backward pass. Rows are corrected.
  int32_t* offsets;
  int64_t* rows;
  float* sample_weights;  // may be null
  const int64_t* ids;
  int32_t num_bags;
  int32_t num_ids;

  UseCounts* counts;
  Optimizer* optimizer;
  Use* uses;
  Use* sorted_uses;
  void* keys;  // of 64 bits if key_bits is over 32
  void* sorted_keys;
  int32_t* positions;
  int32_t* sorted_positions;
  Run* runs;  // the quick ones from the front, and the others from the back
  Chunk* chunks;
  float* chunk_sums;
  std::byte* sort_space;
  int64_t sort_bytes;
  int64_t pruned_key;
  int32_t key_bits;
  int32_t chunk_stride;  // in floats
  int64_t bytes = 0;
};

// Reads the batch for the last time. With `skip_if_faulty`, a fault makes Update do nothing.
void ListUses(const Batch& batch, const FeatureTable& features, const Listing& listing,
              bool skip_if_faulty, Stream stream);
// Sorts the uses by row, keeping their order within each.
void ListRuns(const FeatureTable& features, const Listing& listing, Stream stream);

// These two need ListUses only. `kept` is float [ids, features.widest].
void KeepRows(const FeatureTable& features, const Listing& listing, float* kept, Stream stream);
// As cpu::SampleWeightGradients, but it writes zero for pruned ids. `kept` may be null.
void SampleWeightGradients(const FeatureTable& features, const Listing& listing, const float* kept,
                           const float* grad_output, float max_gradient, float* out, Stream stream);

// Updates each row once, and adds one to progress->steps. The sums' order depends only on the
// order of a row's own uses, so results repeat. REQUIRES: `grad_output` is aligned to 16 bytes.
void Update(const FeatureTable& features, const Listing& listing, const float* grad_output,
            const OptimizerRule& rule, Progress* progress, Stream stream,
            const Tuning& tuning = {});

// Fills or evicts cache slots. `moves.rows` and `moves.packed` may be pinned host memory.
// REQUIRES: there is a row.
void MoveRows(const RowMoves& moves, Stream stream, const Tuning& tuning = {});

}  // namespace recperf::kernels::cuda
