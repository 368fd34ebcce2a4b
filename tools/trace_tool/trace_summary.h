// What //tools:trace says about a log.

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "bench/input/trace.h"
#include "tools/trace_tool/policy_curves.h"

namespace recperf {

// The hits of an LRU cache of every size, from one pass over the ids.
class LruCurve {
 public:
  // The cache starts empty. Takes O(ids * log(unique_ids)) time and O(unique_ids) memory.
  // REQUIRES: every id is in [0, unique_ids).
  LruCurve(std::span<const int64_t> ids, int64_t unique_ids);
  // For ids that come in runs. `feed` passes each run, with a number to add to its ids.
  using AddRun = std::function<void(std::span<const int64_t> ids, int64_t shift)>;
  LruCurve(const std::function<void(const AddRun&)>& feed, int64_t unique_ids);

  // REQUIRES: cache_rows >= 0.
  int64_t Hits(int64_t cache_rows) const;

 private:
  std::vector<int64_t> hits_;  // By cache size.
};

struct CachePoint {
  int64_t percent;  // Of the distinct ids.
  int64_t cache_rows;
  int64_t hits;
};

struct TableSummary {
  std::string name;
  int64_t ids = 0;
  int64_t unique_ids = 0;
  int64_t longest_bag = 0;
  std::vector<CachePoint> lru;
};

struct TraceSummary {
  int64_t rows = 0;
  int64_t bags = 0;
  std::vector<TableSummary> tables;  // Each with a cache of its own.
  TableSummary all;                  // One cache for all tables, which each bag visits in turn.
  int64_t batch_size = 0;            // 0 for the batches that were recorded
  std::vector<PolicyHits> policies;  // for the sizes of all.lru
  std::vector<std::string> notes;
};

// `batch_size` is as for Trace::BatchSize.
TraceSummary Summarize(const bench::Trace& trace, int64_t batch_size = 0);

// For a terminal, without the notes.
std::string ToText(const TraceSummary& summary);
std::string ToJson(const TraceSummary& summary);

}  // namespace recperf
