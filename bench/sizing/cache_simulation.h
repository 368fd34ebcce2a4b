// What a model's cache does at full size. The SSD TBE's own directory runs on the ids alone, with
// no rows, until it is warm. A large cache runs on a sample of the ids, with that share of its
// slots.

#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "bench/tbe_rows/model.h"
#include "bench/tbe_rows/ssd_plan.h"

namespace recperf::bench {

// Per step. Each distinct row of a batch counts once.
struct CacheTraffic {
  double rows = 0;
  double misses = 0;  // also those that the host tier serves
  double write_backs = 0;
  std::vector<double> store_reads;  // by table
  // Those that the store's write buffer does not serve.
  std::map<StoreKind, double> disk_reads;
  // False if the ids ran out before the cache was full.
  bool filled = true;

  double hit_rate() const { return 1 - misses / rows; }
};

// How many of the rows that were written last a store has in memory, on average.
double BufferedRows(const TbeConfig& config, const SsdConfig& ssd);

// For `plan` with each of these cache shares. The result depends only on the arguments.
std::vector<CacheTraffic> SimulateCaches(const ModelSpec& spec, const SsdPlan& plan,
                                         const std::vector<double>& cache_shares);

}  // namespace recperf::bench
