// The fused backward pass. SumUpdateChunks sums the chunks of hot runs. Then one group of lanes
// takes each run, four columns to a lane: it adds up the uses or the chunks in order, and applies
// the optimizer. There are no float atomics, and the two kernels that do this give the same bits.

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/embedding.h"
#include "kernels/cuda/embedding_rows.cuh"
#include "kernels/cuda/update_rules.cuh"
#include "kernels/cuda/uses.cuh"

namespace recperf::kernels::cuda {
namespace {

struct UpdateArgs {
  const GpuFeature* features;
  Listing listing;
  const float* grad_output;
  float max_gradient;

  __device__ float* SumOfChunk(int64_t chunk) const {
    return listing.chunk_sums + chunk * listing.chunk_stride;
  }
};

// Columns from `dim` on read as zero. With kAligned there are none of them.
template <bool kAligned>
__device__ __forceinline__ Quad LoadFloats(const float* row, int column, int dim) {
  if (kAligned || (column + 4 <= dim && reinterpret_cast<uintptr_t>(row) % 16 == 0))
    return Unpack<float, 4>(__ldg(reinterpret_cast<const uint4*>(row + column)));
  Quad quad{};
  RECPERF_UNROLL
  for (int c = 0; c < 4; ++c) {
    if (column + c < dim) quad.values[c] = __ldg(row + column + c);
  }
  return quad;
}

__device__ __forceinline__ void AddUse(float scale, const Quad& gradient, float limit, Quad& sum) {
  RECPERF_UNROLL
  for (int c = 0; c < 4; ++c)
    sum.values[c] = fmaf(scale, Clip(gradient.values[c], limit), sum.values[c]);
}

// Adds terms `begin` to `end` - 1, in order. term(i) gives the row of floats and the scale of each.
template <bool kAligned, int kInFlight, class Term>
__device__ __forceinline__ void AddTerms(int32_t begin, int32_t end, const Term& term, float limit,
                                         int column, int dim, Quad& sum) {
  RECPERF_NO_UNROLL
  for (int32_t left = end - begin; left > 0; left -= kInFlight) {
    Quad gradients[kInFlight];
    float scales[kInFlight];
    RECPERF_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      // The last term is read again in place of those that are missing, so that no load branches.
      const float* row = term(k < left ? end - left + k : end - 1, scales[k]);
      gradients[k] = LoadFloats<kAligned>(row, column, dim);
    }
    RECPERF_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      if (k < left) AddUse(scales[k], gradients[k], limit, sum);
    }
  }
}

template <bool kAligned, int kInFlight>
__device__ __forceinline__ void AddUses(const UpdateArgs& args, int32_t begin, int32_t end,
                                        int column, int dim, Quad& sum) {
  const auto term = [&](int32_t i, float& scale) {
    const Use use = args.listing.sorted_uses[i];
    scale = use.scale;
    return args.grad_output + use.gradient;
  };
  AddTerms<kAligned, kInFlight>(begin, end, term, args.max_gradient, column, dim, sum);
}

__device__ __forceinline__ const float* FirstTerm(const UpdateArgs& args, const Run& run) {
  return run.count > kHotUses ? args.SumOfChunk(run.head.gradient)
                              : args.grad_output + run.head.gradient;
}

// The run's gradient. `first` is what its FirstTerm holds.
template <bool kAligned>
__device__ __forceinline__ Quad SumOfRun(const UpdateArgs& args, const Run& run, const Quad& first,
                                         int column, int dim) {
  constexpr int kInFlight = 4;
  Quad sum{};
  if (run.count <= kHotUses) {
    AddUse(run.head.scale, first, args.max_gradient, sum);
    AddUses<kAligned, kInFlight>(args, run.first + 1, run.first + run.count, column, dim, sum);
    return sum;
  }
  const auto term = [&](int32_t chunk, float& scale) {
    scale = 1;
    return args.SumOfChunk(run.head.gradient + chunk);
  };
  sum = first;
  AddTerms<true, kInFlight>(1, ChunksOf(run), term, INFINITY, column, dim, sum);
  return sum;
}

// A group of lanes for each chunk. One thread also takes the step's settings from `progress`.
__global__ void __launch_bounds__(kBlockThreads)
    SumUpdateChunks(const __grid_constant__ UpdateArgs args, const OptimizerRule rule,
                    Progress* progress, LaneGroup group) {
  const Listing& listing = args.listing;
  if (listing.counts->faulty != 0) return;
  if (ThreadNumber() == GridThreads() - 1) {
    *listing.optimizer = rule.At(*progress);
    ++progress->steps;
  }
  const int32_t chunks = listing.counts->chunks;
  for (int64_t c = WarpNumber() * group.per_warp() + group.in_warp(); c < chunks;
       c += GridWarps() * group.per_warp()) {
    const Chunk chunk = listing.chunks[c];
    const GpuFeature& feature = args.features[listing.sorted_uses[chunk.first].feature];
    const int dim = static_cast<int>(feature.table.dim);
    for (int column = 4 * group.lane(); column < dim; column += 4 * group.size()) {
      Quad sum{};
      if (feature.quick != 0) {
        AddUses<true, 8>(args, chunk.first, chunk.first + chunk.count, column, dim, sum);
      } else {
        AddUses<false, 4>(args, chunk.first, chunk.first + chunk.count, column, dim, sum);
      }
      Store(args.SumOfChunk(c) + column, sum);
    }
  }
}

__device__ __forceinline__ Rounding RoundingOf(const UpdateArgs& args, const Optimizer& optimizer,
                                               const GpuFeature& feature, const Run& run) {
  if (!optimizer.stochastic_rounding) return {};
  const Listing& listing = args.listing;
  const int64_t id =
      listing.ids == nullptr ? run.row : listing.ids[listing.sorted_positions[run.first]];
  return {true, RoundingKey(optimizer, feature.table_index, id)};
}

// What one lane of the group writes for the whole row.
__device__ __forceinline__ void FinishRow(OptimizerKind kind, const GpuFeature& feature,
                                          int64_t row, float scalar, Rounding rounding) {
  if (HasScalar(kind)) StoreElement(ScalarOf(kind, feature.table), row, 0, scalar, rounding);
  if (feature.changed != nullptr) atomicOr(feature.changed + (row >> 5), 1U << (row & 31));
}

// For rows of one quad per lane. A group takes kRuns at a time, and starts all their loads before
// it needs any.
template <OptimizerKind kKind, int kRuns>
__global__ void __launch_bounds__(kBlockThreads, 4)
    FusedUpdate(const __grid_constant__ UpdateArgs args, LaneGroup group) {
  // It shares a row with a scalar, and so is aligned only to that.
  constexpr bool kWholeM1 = kKind != OptimizerKind::kPartialRowwiseAdam;
  const Listing& listing = args.listing;
  const int32_t count = listing.counts->quick_runs;
  const int per_warp = kRuns * group.per_warp();
  if (WarpNumber() * per_warp >= count) return;
  Optimizer optimizer = *listing.optimizer;
  optimizer.kind = kKind;
  const int column = 4 * group.lane();

  for (int64_t tile = WarpNumber() * per_warp; tile < count; tile += GridWarps() * per_warp) {
    const int64_t first = tile + group.in_warp() * kRuns;
    // Lanes without work of their own repeat that of others, so that no load branches.
    const auto run_at = [&](int k) -> const Run& {
      return listing.runs[first + k < count ? first + k : count - 1];
    };
    Quad gradients[kRuns];
    uint4 weights[kRuns];
    uint4 momentum1[kRuns] = {};
    uint4 momentum2[kRuns] = {};
    uint32_t scalars[kRuns] = {};
    RECPERF_UNROLL
    for (int k = 0; k < kRuns; ++k) {
      const Run run = run_at(k);
      const RowArray& table = args.features[run.head.feature].table;
      const int at = column < table.dim ? column : 0;
      gradients[k] = LoadFloats<true>(FirstTerm(args, run), at, 0);
      weights[k] = LoadQuadBits<true>(table.weights, run.row, at);
      if (HasMomentum1(kKind)) momentum1[k] = LoadQuadBits<kWholeM1>(table.momentum1, run.row, at);
      if (HasMomentum2(kKind)) momentum2[k] = LoadQuadBits<true>(table.momentum2, run.row, at);
      if (HasScalar(kKind)) scalars[k] = LoadBits(ScalarOf(kKind, table), run.row, 0);
    }
    RECPERF_UNROLL
    for (int k = 0; k < kRuns; ++k) {
      const Run run = run_at(k);
      const GpuFeature& feature = args.features[run.head.feature];
      const RowArray& table = feature.table;
      const int dim = static_cast<int>(table.dim);
      const int columns = first + k < count && column < dim ? 4 : 0;
      Columns row{.w = WidenQuad(weights[k], table.weights.precision)};
      if (HasMomentum1(kKind)) row.m1 = WidenQuad(momentum1[k], table.momentum1.precision);
      if (HasMomentum2(kKind)) row.m2 = WidenQuad(momentum2[k], table.momentum2.precision);
      if (columns > 0) row.g = SumOfRun<true>(args, run, gradients[k], column, dim);

      float scalar = 0;
      float squares = 0;
      if (HasScalar(kKind)) {
        scalar = Widen(scalars[k], ScalarOf(kKind, table).precision);
        squares = group.Sum(row.AddGradientSquares(optimizer, columns, 0));
      }
      row.Advance(optimizer, StepOfRow(optimizer, squares / static_cast<float>(dim), scalar));
      if (optimizer.max_norm > 0)
        row.Scale(NormLimit(optimizer, group.Sum(row.AddWeightSquares(columns, 0))));
      if (columns == 0) continue;

      const Rounding rounding = RoundingOf(args, optimizer, feature, run);
      StoreQuad<true>(table.weights, run.row, column, row.w, rounding);
      if (HasMomentum1(kKind))
        StoreQuad<kWholeM1>(table.momentum1, run.row, column, row.m1, rounding.OfMomentum1());
      if (HasMomentum2(kKind))
        StoreQuad<true>(table.momentum2, run.row, column, row.m2, rounding.OfMomentum2());
      if (column == 0) FinishRow(kKind, feature, run.row, scalar, rounding.OfMomentum2());
    }
  }
}

// A warp for each run, of any width and alignment. The row's sums must be known before any of it
// is stored, so it is gone through up to three times, of which only the first misses the caches.
__global__ void __launch_bounds__(kBlockThreads, 4)
    FusedUpdateAnyRow(const __grid_constant__ UpdateArgs args) {
  const Listing& listing = args.listing;
  const LaneGroup warp = LaneGroup::For(kWarp);
  const int32_t count = listing.counts->other_runs;
  if (WarpNumber() >= count) return;
  const Optimizer optimizer = *listing.optimizer;
  const OptimizerKind kind = optimizer.kind;

  for (int64_t r = WarpNumber(); r < count; r += GridWarps()) {
    const Run run = listing.runs[listing.num_ids - 1 - r];
    const GpuFeature& feature = args.features[run.head.feature];
    const RowArray& table = feature.table;
    const int dim = static_cast<int>(table.dim);
    const Rounding rounding = RoundingOf(args, optimizer, feature, run);
    float scalar = HasScalar(kind) ? LoadElement(ScalarOf(kind, table), run.row, 0) : 0;
    RowStep step{optimizer.keep, optimizer.learning_rate};
    float limit = 1;

    enum Pass { kGradientNorm, kWeightNorm, kStore };
    RECPERF_NO_UNROLL
    for (int pass = HasScalar(kind) ? kGradientNorm : kWeightNorm; pass <= kStore; ++pass) {
      if (pass == kWeightNorm && optimizer.max_norm <= 0) continue;
      float squares = 0;
      for (int column = 4 * Lane(); column < dim; column += 4 * kWarp) {
        const int columns = dim - column < 4 ? dim - column : 4;
        const Quad first = LoadFloats<false>(FirstTerm(args, run), column, dim);
        Columns row{.w = LoadAnyQuad(table.weights, run.row, column, columns)};
        if (HasMomentum1(kind)) row.m1 = LoadAnyQuad(table.momentum1, run.row, column, columns);
        if (HasMomentum2(kind)) row.m2 = LoadAnyQuad(table.momentum2, run.row, column, columns);
        row.g = SumOfRun<false>(args, run, first, column, dim);
        if (pass == kGradientNorm) {
          squares = row.AddGradientSquares(optimizer, columns, squares);
          continue;
        }
        row.Advance(optimizer, step);
        if (pass == kWeightNorm) {
          squares = row.AddWeightSquares(columns, squares);
          continue;
        }
        row.Scale(limit);
        StoreAnyQuad(table.weights, run.row, column, columns, row.w, rounding);
        if (HasMomentum1(kind))
          StoreAnyQuad(table.momentum1, run.row, column, columns, row.m1, rounding.OfMomentum1());
        if (HasMomentum2(kind))
          StoreAnyQuad(table.momentum2, run.row, column, columns, row.m2, rounding.OfMomentum2());
      }
      if (pass == kGradientNorm)
        step = StepOfRow(optimizer, warp.Sum(squares) / static_cast<float>(dim), scalar);
      if (pass == kWeightNorm) limit = NormLimit(optimizer, warp.Sum(squares));
    }
    if (Lane() == 0) FinishRow(kind, feature, run.row, scalar, rounding.OfMomentum2());
  }
}

}  // namespace

void Update(const FeatureTable& features, const Listing& listing, const float* grad_output,
            const OptimizerRule& rule, Progress* progress, Stream stream, const Tuning& tuning) {
  const UpdateArgs args{features.on_device, listing, grad_output, rule.fixed.max_gradient};
  // Only the device knows how many runs and chunks there are.
  const int64_t most_blocks = int64_t{tuning.update_blocks_per_sm} * Multiprocessors();
  const auto grid = [&](int64_t most_items, int per_warp) {
    return Grid{std::clamp<int64_t>(CeilDiv(most_items, per_warp * kBlockWarps), 1, most_blocks)};
  };
  const LaneGroup widest = LaneGroup::For(CeilDiv(features.widest, 4));
  Launch("launching the sums of hot rows", SumUpdateChunks,
         grid(listing.num_ids / kHotUses, widest.per_warp()), stream, args, rule, progress, widest);
  if (!features.all_quick)
    Launch("launching the fused update", FusedUpdateAnyRow, grid(listing.num_ids, 1), stream, args);
  if (features.widest_quick == 0) return;

  const LaneGroup group = LaneGroup::For(features.widest_quick / 4);
  // Each lane has about 128 bytes in flight.
  const auto launch = [&]<OptimizerKind kKind>() {
    constexpr int kRuns = HasMomentum1(kKind) ? 2 : 4;
    Launch("launching the fused update", FusedUpdate<kKind, kRuns>,
           grid(listing.num_ids, kRuns * group.per_warp()), stream, args, group);
  };
  using enum OptimizerKind;
  switch (rule.fixed.kind) {
    case kSgd:
      return launch.operator()<kSgd>();
    case kRowwiseAdagrad:
      return launch.operator()<kRowwiseAdagrad>();
    case kAdagrad:
      return launch.operator()<kAdagrad>();
    case kPartialRowwiseAdam:
      return launch.operator()<kPartialRowwiseAdam>();
    case kAdam:
      return launch.operator()<kAdam>();
  }
}

}  // namespace recperf::kernels::cuda
