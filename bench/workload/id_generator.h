// Endless streams of embedding ids in [0, rows), for any rows >= 1.
//
//   auto generator = MakeZipfIds(/*rows=*/1'000'000, /*alpha=*/1.05, /*seed=*/1);
//   generator->Fill(batch);
//
// A stream depends only on the arguments: not on the machine, nor on how it is cut into batches.
// Memory does not grow with `rows`. The factories throw InputError for unusable arguments.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bench/workload/reuse_histogram.h"

namespace recperf::bench {

// Not thread-safe.
class IdGenerator {
 public:
  virtual ~IdGenerator() = default;

  // Writes the next ids of the stream.
  virtual void Fill(std::span<int64_t> ids) = 0;
};

std::unique_ptr<IdGenerator> MakeUniformIds(int64_t rows, uint64_t seed);

// The k-th most popular id is drawn in proportion to k^-alpha, for any alpha > 0. Which id that is
// depends only on `rows`, so streams with different seeds share their hot ids.
std::unique_ptr<IdGenerator> MakeZipfIds(int64_t rows, double alpha, uint64_t seed);

// FBGEMM's model of ids. The most popular ids have the probabilities `heavy_hitters`. The rest
// share what is left, the one of rank k from 0 in proportion to (k + offset)^-alpha.
struct ZipfLaw {
  double alpha;
  double offset = 1;
  std::vector<double> heavy_hitters;
};

std::unique_ptr<IdGenerator> MakeZipfIds(int64_t rows, const ZipfLaw& law, uint64_t seed);

// A sample of that stream's ids, for simulations. Each number stands for `one_in` ids of adjoining
// ranks, so in one draw for each `one_in` of the stream it comes as often as one of them.
std::unique_ptr<IdGenerator> MakeZipfSample(int64_t rows, const ZipfLaw& law, int64_t one_in,
                                            uint64_t seed);

inline constexpr int64_t kReuseWindow = int64_t{1} << 22;

// Each successive window of kReuseWindow ids has the reuse of `histogram`, in random order. Ids
// that repeat are the same in every window and for every seed; ids used once move on through the
// rest of the table. A table with too few rows for such a window gets a shorter one that it can
// fill, and the share of buckets too hot for that window goes to the next bucket down.
std::unique_ptr<IdGenerator> MakeReuseIds(int64_t rows, const ReuseHistogram& histogram,
                                          uint64_t seed);

}  // namespace recperf::bench
