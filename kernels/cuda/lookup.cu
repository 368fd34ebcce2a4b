// The forward pass. Each feature has the same number of blocks, so none has to search for its own.
// A group of lanes sums a bag in the order of its ids, with 16 bytes of the row for each lane.

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/embedding.h"
#include "kernels/cuda/embedding_rows.cuh"

namespace recperf::kernels::cuda {
namespace {

constexpr int kOffsetsPerThread = 8;
constexpr int kOffsetsPerBlock = kBlockThreads * kOffsetsPerThread;

int64_t BlocksForOffsets(const Batch& batch) {
  return CeilDiv(int64_t{batch.num_bags} + 1, kOffsetsPerBlock);
}

// Calls visit(i) for this thread's entries of the offsets.
template <class Visit>
__device__ __forceinline__ void ForEachOffset(const Batch& batch, const Visit& visit) {
  const int64_t first = static_cast<int64_t>(blockIdx.x) * kOffsetsPerBlock + threadIdx.x;
  RECPERF_UNROLL
  for (int k = 0; k < kOffsetsPerThread; ++k) {
    if (const int64_t i = first + k * kBlockThreads; i <= batch.num_bags) visit(i);
  }
}

// `faulty` has an entry for each block.
__global__ void __launch_bounds__(kBlockThreads)
    CopyOffsets(const Batch batch, int32_t* copy, int32_t* faulty) {
  bool bad = false;
  ForEachOffset(batch, [&](int64_t i) {
    copy[i] = BoundAt(batch, i);
    bad |= IsBadOffset(batch, i);
  });
  const int any = __syncthreads_or(bad ? 1 : 0);
  if (threadIdx.x == 0) faulty[blockIdx.x] = any;
}

// One warp, which is slow only if there is something to mend.
__global__ void __launch_bounds__(kWarp)
    RaiseOffsets(const Batch batch, int32_t* copy, const int32_t* faulty, int64_t blocks,
                 const Faults faults) {
  int any = 0;
  for (int64_t block = Lane(); block < blocks; block += kWarp) any |= faulty[block];
  if (__any_sync(kAllLanes, any) == 0) return;
  int32_t highest = 0;
  unsigned long long changed = 0;
  for (int64_t i = Lane(); i - Lane() <= batch.num_bags; i += kWarp) {
    int32_t bound = i < batch.num_bags ? copy[i] : batch.num_ids;
    if (highest > bound) bound = highest;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int32_t before = __shfl_up_sync(kAllLanes, bound, distance);
      if (before > bound) bound = before;
    }
    highest = __shfl_sync(kAllLanes, bound, kWarp - 1);
    if (i <= batch.num_bags) copy[i] = bound;
    changed += __popc(__ballot_sync(kAllLanes, i <= batch.num_bags && bound != batch.offsets[i]));
  }
  if (Lane() == 0) Note(faults, -1, 0, changed > 0 ? changed : 1);
}

struct LookupArgs {
  Batch batch;
  const GpuFeature* features;
  int32_t num_features;
  Output output;
  Faults faults;
  uint32_t checking_blocks;  // these come first, and only check the offsets
  uint32_t blocks_per_feature;
  bool short_bags;
};

// How many elements of a row a lane takes at once.
RECPERF_HOST_DEVICE int PackOf(const Feature& feature, const Output& output) {
  const Field& weights = feature.table.weights;
  const int count = weights.precision == Precision::kFloat32 ? 4 : 8;
  const int64_t stored = output.precision == Precision::kFloat32 ? 4 : count;
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(weights.data) | weights.stride |
                              reinterpret_cast<uintptr_t>(output.data);
  const bool aligned = addresses % 16 == 0 && (feature.table.dim & (count - 1)) == 0 &&
                       ((feature.out_offset | feature.out_stride) & (stored - 1)) == 0;
  return aligned ? count : 1;
}

RECPERF_HOST_DEVICE int BagsPerGroup(LaneGroup group, bool short_bags, int rows_in_flight) {
  return !short_bags ? 1 : group.size() < rows_in_flight ? group.size() : rows_in_flight;
}

// One feature's lookup, as one lane sees it. Its loops end together for the whole warp, because
// they shuffle.
template <class T, int kCount, int kInFlight>
class FeatureLookup {
 public:
  __device__ FeatureLookup(const LookupArgs& args, const GpuFeature& feature)
      : args_(args),
        feature_(feature),
        weights_(feature.table.weights.data),
        stride_(feature.table.weights.stride),
        packs_(static_cast<int>(feature.table.dim) / kCount),
        group_(LaneGroup::For(packs_)) {}

  // For warp number `warp` of the feature's `warps`. Counts have 32 bits, to save registers.
  __device__ __forceinline__ void Run(uint32_t warp, uint32_t warps) const {
    const Batch& batch = args_.batch;
    const int each = BagsPerGroup(group_, args_.short_bags, kInFlight);
    // Without pooling, the items are ids. The ends are fixed, so that bad offsets leave none out.
    auto begin = static_cast<uint32_t>(feature_.first_bag);
    auto end = static_cast<uint32_t>(feature_.end_bag);
    if (!batch.pooled) {
      begin = &feature_ == args_.features ? 0 : BoundAt(batch, begin);
      end = &feature_ == args_.features + args_.num_features - 1 ? batch.num_ids
                                                                 : BoundAt(batch, end);
    }
    const int per_warp = each * group_.per_warp();
    for (uint32_t tile = begin + warp * per_warp; tile < end; tile += warps * per_warp) {
      const uint32_t first = tile + group_.in_warp() * each;
      const int items = first >= end         ? 0
                        : first + each > end ? static_cast<int>(end - first)
                                             : each;
      // Lane k holds the bounds of the group's item k.
      int32_t start = 0;
      int32_t length = 0;
      if (const uint32_t item = first + group_.lane(); group_.lane() < items) {
        start = batch.pooled ? BoundAt(batch, item) : static_cast<int32_t>(item);
        length = batch.pooled ? BoundAt(batch, item + 1) - start : item >= batch.offsets[0];
      }
      if (__any_sync(kAllLanes, length > 1) == 0) {
        CopyRows(start, length > 0, first, items);
        continue;
      }
      for (int k = 0; k < each; ++k)
        SumBag(group_.From(k, start), group_.From(k, length), first + k, k < items);
    }
  }

 private:
  using Bits = BitsOfSize<sizeof(T) * kCount>;

  struct Id {
    const std::byte* row;  // row 0 if it has none
    float scale;
    bool has_row;
  };

  __device__ __forceinline__ Id Read(bool exists, int64_t position, bool note) const {
    if (!exists) return {weights_, 0, false};
    const Batch& batch = args_.batch;
    int64_t row = batch.rows[position];
    const float scale = batch.sample_weights == nullptr ? 1 : batch.sample_weights[position];
    if (IsBadId(row, feature_.table.rows)) {
      if (note && args_.faults.of_ids) Note(args_.faults, feature_.table_index, row);
      row = RowForBadId(feature_.table.rows);
    }
    return {weights_ + (row < 0 ? 0 : row) * stride_, scale, row >= 0};
  }

  // Loads the rows of the ids that the lanes from `first` on hold. A lane with nothing to load
  // reads something else: nvcc waits for a load that has a condition, and then they would not
  // overlap.
  __device__ __forceinline__ void Load(Id id, int first, int pack, Bits (&rows)[kInFlight]) const {
    const int own = pack < packs_ ? pack : 0;
    RECPERF_UNROLL
    for (int r = 0; r < kInFlight; ++r) {
      const auto address = group_.From(first + r, reinterpret_cast<uintptr_t>(id.row));
      rows[r] = __ldg(reinterpret_cast<const Bits*>(address) + own);  // NOLINT(*-int-to-ptr)
    }
  }

  __device__ __forceinline__ static void Add(float scale, Bits row, float (&sums)[kCount]) {
    const Pack<T, kCount> pack = Unpack<T, kCount>(row);
    RECPERF_UNROLL
    for (int c = 0; c < kCount; ++c)
      sums[c] = fmaf(scale, static_cast<float>(pack.values[c]), sums[c]);
  }

  __device__ __forceinline__ void Write(uint32_t item, int pack,
                                        const float (&sums)[kCount]) const {
    const int64_t at = args_.batch.pooled ? feature_.OutputOf(item) : item * feature_.table.dim;
    StoreAs(args_.output.precision, args_.output.data, at + pack * kCount, sums);
  }

  // For bags of one id at most, which could not keep enough loads in flight one at a time.
  __device__ __forceinline__ void CopyRows(int32_t position, bool has_id, uint32_t first,
                                           int items) const {
    const Id id = Read(has_id, position, /*note=*/true);
    const unsigned with_rows = group_.Ballot(id.has_row);
    for (int pack = group_.lane(); pack - group_.lane() < packs_; pack += group_.size()) {
      Bits rows[kInFlight];
      Load(id, 0, pack, rows);
      RECPERF_UNROLL
      for (int r = 0; r < kInFlight; ++r) {
        float sums[kCount] = {};
        const float scale = group_.From(r, id.scale);
        if ((with_rows >> r & 1) != 0) Add(scale, rows[r], sums);
        if (r < items && pack < packs_) Write(first + r, pack, sums);
      }
    }
  }

  __device__ __forceinline__ void SumBag(int32_t start, int32_t length, uint32_t bag,
                                         bool exists) const {
    const int size = group_.size();
    for (int pack = group_.lane(); pack - group_.lane() < packs_; pack += size) {
      float sums[kCount] = {};
      for (int32_t left = length; __any_sync(kAllLanes, left > 0) != 0;
           left = left > size ? left - size : 0) {
        const Id id = Read(group_.lane() < left, int64_t{start} + (length - left) + group_.lane(),
                           /*note=*/pack < size);
        const unsigned with_rows = group_.Ballot(id.has_row);
        for (int first = 0; first < size && __any_sync(kAllLanes, first < left) != 0;
             first += kInFlight) {
          Bits rows[kInFlight];
          Load(id, first, pack, rows);
          RECPERF_UNROLL
          for (int r = 0; r < kInFlight; ++r) {
            const float scale = group_.From(first + r, id.scale);
            if ((with_rows >> (first + r) & 1) != 0) Add(scale, rows[r], sums);
          }
        }
      }
      if (!exists || pack >= packs_) continue;
      if (feature_.mean && length > 1) {
        RECPERF_UNROLL
        for (float& sum : sums) sum /= static_cast<float>(length);
      }
      Write(bag, pack, sums);
    }
  }

  const LookupArgs& args_;
  const GpuFeature& feature_;
  const std::byte* const weights_;
  const int64_t stride_;
  const int packs_;
  const LaneGroup group_;
};

template <int kInFlight>
__global__ void __launch_bounds__(kBlockThreads, (kInFlight == 8 ? 5 : 6) - kFewerBlocks)
    PooledLookup(const __grid_constant__ LookupArgs args) {
  if (blockIdx.x < args.checking_blocks) {
    bool bad = false;
    ForEachOffset(args.batch, [&](int64_t i) { bad |= IsBadOffset(args.batch, i); });
    if (bad) Note(args.faults, -1, 0);
    return;
  }
  const uint32_t block = blockIdx.x - args.checking_blocks;
  const GpuFeature& feature = args.features[block / args.blocks_per_feature];
  const uint32_t warp = block % args.blocks_per_feature * kBlockWarps + threadIdx.x / kWarp;
  const uint32_t warps = args.blocks_per_feature * kBlockWarps;
  const auto as = [&]<class T>(T) {
    if (PackOf(feature, args.output) > 1) {
      FeatureLookup<T, 16 / sizeof(T), kInFlight>(args, feature).Run(warp, warps);
    } else {
      FeatureLookup<T, 1, kInFlight>(args, feature).Run(warp, warps);
    }
  };
  switch (feature.table.weights.precision) {
    case Precision::kFloat32:
      return as(float{});
    case Precision::kFloat16:
      return as(__half{});
    case Precision::kBFloat16:
      return as(__nv_bfloat16{});
  }
}

}  // namespace

int64_t MendedOffsetsSize(const Batch& batch) {
  return int64_t{batch.num_bags} + 1 + BlocksForOffsets(batch);
}

void MendOffsets(const Batch& batch, int32_t* mended, const Faults& faults, Stream stream) {
  const int64_t blocks = BlocksForOffsets(batch);
  int32_t* faulty = mended + batch.num_bags + 1;
  Launch("launching the check of offsets", CopyOffsets, {blocks}, stream, batch, mended, faulty);
  Launch("launching the mending of offsets", RaiseOffsets, {1, kWarp}, stream, batch, mended,
         faulty, blocks, faults);
}

void Lookup(const Batch& batch, const FeatureTable& features, Output output, const Faults& faults,
            Stream stream, const Tuning& tuning) {
  const int64_t count = std::ssize(features.on_host);
  const bool short_bags =
      !batch.pooled || batch.num_ids <= int64_t{tuning.short_bag_ids} * batch.num_bags;
  int64_t warps = 0;
  for (const GpuFeature& feature : features.on_host) {
    const LaneGroup group = LaneGroup::For(feature.table.dim / PackOf(feature, output));
    warps += CeilDiv(batch.pooled ? feature.end_bag - feature.first_bag : batch.num_ids / count,
                     group.per_warp() * BagsPerGroup(group, short_bags, tuning.rows_in_flight));
  }
  // A feature with more work than the mean goes round again. The limit keeps a round in 31 bits.
  const int64_t each = std::clamp<int64_t>(CeilDiv(warps, count * kBlockWarps), 1, 1 << 20);
  const int64_t checking = faults.of_offsets ? BlocksForOffsets(batch) : 0;
  Launch("launching the lookup", tuning.rows_in_flight == 4 ? PooledLookup<4> : PooledLookup<8>,
         {checking + each * count}, stream,
         LookupArgs{batch, features.on_device, static_cast<int32_t>(count), output, faults,
                    static_cast<uint32_t>(checking), static_cast<uint32_t>(each), short_bags});
}

}  // namespace recperf::kernels::cuda
