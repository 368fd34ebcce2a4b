// Lists a batch's uses of rows, and groups them into runs. Also the two kernels that work use by
// use.

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/embedding.h"
#include "kernels/cuda/embedding_rows.cuh"
#include "kernels/cuda/sort.h"
#include "kernels/cuda/uses.cuh"
#include "kernels/row_rules.h"

namespace recperf::kernels::cuda {
namespace {

// A thread for each id, and for each offset.
__global__ void __launch_bounds__(kBlockThreads)
    ListUpdateUses(const __grid_constant__ Batch batch, const GpuFeature* features,
                   int32_t num_features, const __grid_constant__ Listing listing,
                   bool skip_if_faulty) {
  const int64_t i = ThreadNumber();
  if (i <= batch.num_bags) {
    listing.offsets[i] = BoundAt(batch, i);
    if (skip_if_faulty && IsBadOffset(batch, i)) listing.counts->faulty = 1;
  }
  if (i >= batch.num_ids) return;

  int64_t row = batch.rows[i];
  const float weight = batch.sample_weights == nullptr ? 1 : batch.sample_weights[i];
  int64_t key = listing.pruned_key;
  Use use{0, 0, -1};
  if (batch.num_bags == 0 || i < batch.offsets[0]) row = kPrunedId;  // it is in no bag
  if (row != kPrunedId) {
    const int32_t bag = RangeOf(i, batch.num_bags, [&](int32_t b) { return batch.offsets[b + 1]; });
    const int32_t f = RangeOf(bag, num_features, [&](int32_t g) { return features[g].end_bag; });
    const GpuFeature& feature = features[f];
    if (IsBadId(row, feature.table.rows)) {
      if (skip_if_faulty) listing.counts->faulty = 1;
      row = RowForBadId(feature.table.rows);
    }
    if (row >= 0) {
      key = feature.first_key + row;
      use = {batch.pooled ? feature.OutputOf(bag) : i * feature.table.dim, weight, f};
      if (feature.mean)
        use.scale /= static_cast<float>(BoundAt(batch, bag + 1) - BoundAt(batch, bag));
    }
  }
  listing.rows[i] = row;
  if (batch.sample_weights != nullptr) listing.sample_weights[i] = weight;
  listing.uses[i] = use;
  listing.positions[i] = static_cast<int32_t>(i);
  if (listing.key_bits > 32) {
    static_cast<int64_t*>(listing.keys)[i] = key;
  } else {
    static_cast<uint32_t*>(listing.keys)[i] = static_cast<uint32_t>(key);
  }
}

__device__ __forceinline__ int64_t SortedKey(const Listing& listing, int64_t i) {
  return listing.key_bits > 32 ? static_cast<const int64_t*>(listing.sorted_keys)[i]
                               : static_cast<const uint32_t*>(listing.sorted_keys)[i];
}

// Most runs are short, so the step doubles before it halves.
__device__ __forceinline__ int32_t LengthOfRun(const Listing& listing, int64_t first, int64_t key) {
  const auto in_run = [&](int64_t i) {
    return i < listing.num_ids && SortedKey(listing, i) == key;
  };
  int64_t last = first;
  int64_t step = 1;
  for (; in_run(last + step); step *= 2) last += step;
  for (step /= 2; step > 0; step /= 2) {
    if (in_run(last + step)) last += step;
  }
  return static_cast<int32_t>(last + 1 - first);
}

// A number from `counter` for each lane that wants one, with one atomic for the warp.
__device__ __forceinline__ int32_t TakeNumber(int32_t* counter, bool wanted) {
  const unsigned lanes = __ballot_sync(kAllLanes, wanted);
  int32_t first = 0;
  if (Lane() == 0 && lanes != 0) first = atomicAdd(counter, __popc(lanes));
  return __shfl_sync(kAllLanes, first, 0) + __popc(lanes & ((1U << Lane()) - 1));
}

// A thread for each sorted use. The order of the runs varies, but no result depends on it.
__global__ void __launch_bounds__(kBlockThreads)
    ListUpdateRuns(const GpuFeature* features, const __grid_constant__ Listing listing) {
  if (listing.counts->faulty != 0) return;
  const int64_t i = ThreadNumber();
  Run run{};
  bool quick = false;
  if (i < listing.num_ids) {
    const int64_t key = SortedKey(listing, i);
    const Use use = listing.sorted_uses[i] = listing.uses[listing.sorted_positions[i]];
    if (use.feature >= 0 && (i == 0 || SortedKey(listing, i - 1) != key)) {
      const GpuFeature& feature = features[use.feature];
      run = {key - feature.first_key, use, static_cast<int32_t>(i), LengthOfRun(listing, i, key)};
      quick = feature.quick != 0;
    }
  }
  if (run.count > kHotUses) {
    const int32_t size = UsesPerChunk(run.count);
    const int32_t count = ChunksOf(run);
    run.head.gradient = atomicAdd(&listing.counts->chunks, count);
    for (int32_t c = 0; c < count; ++c) {
      listing.chunks[run.head.gradient + c] = {run.first + c * size,
                                               c + 1 < count ? size : run.count - c * size};
    }
  }
  const int32_t from_front = TakeNumber(&listing.counts->quick_runs, run.count > 0 && quick);
  const int32_t from_back = TakeNumber(&listing.counts->other_runs, run.count > 0 && !quick);
  if (run.count > 0) listing.runs[quick ? from_front : listing.num_ids - 1 - from_back] = run;
}

// A warp for each id.
__global__ void __launch_bounds__(kBlockThreads)
    RowKeeper(const GpuFeature* features, const __grid_constant__ Listing listing, float* kept,
              int32_t widest) {
  const int64_t i = WarpNumber();
  if (i >= listing.num_ids || listing.uses[i].feature < 0) return;
  const RowArray& table = features[listing.uses[i].feature].table;
  for (int c = Lane(); c < table.dim; c += kWarp)
    kept[i * widest + c] = LoadElement(table.weights, listing.rows[i], c);
}

// A warp for each id.
__global__ void __launch_bounds__(kBlockThreads)
    WeightGradients(const GpuFeature* features, const __grid_constant__ Listing listing,
                    const float* kept, int32_t widest, const float* grad_output, float max_gradient,
                    float* out) {
  const int64_t i = WarpNumber();
  if (i >= listing.num_ids) return;
  const Use use = listing.uses[i];
  float sum = 0;
  if (use.feature >= 0 && features[use.feature].frozen_weights == 0 &&
      listing.counts->faulty == 0) {
    const GpuFeature& feature = features[use.feature];
    for (int c = Lane(); c < feature.table.dim; c += kWarp) {
      const float weight = kept == nullptr ? LoadElement(feature.table.weights, listing.rows[i], c)
                                           : kept[i * widest + c];
      sum = fmaf(Clip(grad_output[use.gradient + c], max_gradient), weight, sum);
    }
    sum = LaneGroup::For(kWarp).Sum(sum);
    if (feature.mean) {
      const int32_t* offsets = listing.offsets;
      const int32_t bag = RangeOf(i, listing.num_bags, [&](int32_t b) { return offsets[b + 1]; });
      sum /= static_cast<float>(offsets[bag + 1] - offsets[bag]);
    }
  }
  if (Lane() == 0) out[i] = sum;
}

}  // namespace

void ListUses(const Batch& batch, const FeatureTable& features, const Listing& listing,
              bool skip_if_faulty, Stream stream) {
  Zero(listing.counts, sizeof(UseCounts), stream);
  Launch("launching the listing of uses", ListUpdateUses,
         ThreadForEach(std::max<int64_t>(batch.num_ids, int64_t{batch.num_bags} + 1)), stream,
         batch, features.on_device, static_cast<int32_t>(features.on_host.size()), listing,
         skip_if_faulty);
}

void ListRuns(const FeatureTable& features, const Listing& listing, Stream stream) {
  if (listing.num_ids == 0) return;
  Sort({listing.keys, listing.positions}, {listing.sorted_keys, listing.sorted_positions},
       listing.num_ids, listing.key_bits, listing.sort_space, listing.sort_bytes, stream);
  Launch("launching the listing of runs", ListUpdateRuns, ThreadForEach(listing.num_ids), stream,
         features.on_device, listing);
}

void KeepRows(const FeatureTable& features, const Listing& listing, float* kept, Stream stream) {
  if (listing.num_ids == 0) return;
  Launch("launching the copy of rows", RowKeeper, WarpForEach(listing.num_ids), stream,
         features.on_device, listing, kept, features.widest);
}

void SampleWeightGradients(const FeatureTable& features, const Listing& listing, const float* kept,
                           const float* grad_output, float max_gradient, float* out,
                           Stream stream) {
  if (listing.num_ids == 0) return;
  Launch("launching the gradient of per-sample weights", WeightGradients,
         WarpForEach(listing.num_ids), stream, features.on_device, listing, kept, features.widest,
         grad_output, max_gradient, out);
}

}  // namespace recperf::kernels::cuda
