#include "tools/trace_tool/policy_curves.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "lib/cache/directory.h"

namespace recperf {
namespace {

// Calls visit(runs) for each batch.
template <class Visit>
void ForEachBatch(const bench::Trace& trace, int64_t batch_size, const Visit& visit) {
  std::vector<internal::IdRun> runs;
  for (int64_t first = 0, last = 0; first < trace.bags; first = last) {
    last = trace.EndOfBatch(first, batch_size);
    runs.clear();
    for (const bench::TraceTable& table : trace.tables) {
      const int64_t start = table.offsets[first];
      runs.push_back(
          {std::ssize(runs), std::span(table.ids).subspan(start, table.offsets[last] - start)});
    }
    visit(runs);
  }
}

int64_t HitsOf(CachePolicy policy, const bench::Trace& trace, int64_t batch_size, int64_t rows) {
  internal::CacheDirectory directory({.rows = rows, .policy = policy});
  int64_t hits = 0;
  ForEachBatch(trace, batch_size, [&](std::span<const internal::IdRun> runs) {
    const internal::Admission admission = directory.Admit(runs);
    hits += std::ssize(admission.pinned) - std::ssize(admission.fills.keys);
    directory.Release(admission.pinned);
  });
  return hits;
}

// Belady's policy evicts the row that is needed last. So all that matters of a row is the batch
// that needs it next, and rows are only counted.
class NextUses {
 public:
  NextUses(const bench::Trace& trace, int64_t batch_size) {
    std::vector<std::vector<int64_t>> last_use;
    last_use.reserve(trace.tables.size());
    for (const bench::TraceTable& table : trace.tables) last_use.emplace_back(table.unique_ids, -1);
    ForEachBatch(trace, batch_size, [&](std::span<const internal::IdRun> runs) {
      const int64_t now = std::ssize(batches_);
      batches_.emplace_back();
      for (const internal::IdRun& run : runs) {
        for (const int64_t id : run.ids) {
          const int64_t before = std::exchange(last_use[run.table][id], now);
          if (before == now) continue;
          ++batches_[now].rows;
          if (before < 0) continue;
          std::vector<Due>& next = batches_[before].next;
          if (next.empty() || next.back().batch != now) next.push_back({now});
          ++next.back().rows;
        }
      }
    });
  }

  int64_t batches() const { return std::ssize(batches_); }

  int64_t Lookups() const {
    int64_t lookups = 0;
    for (const Batch& batch : batches_) lookups += batch.rows;
    return lookups;
  }

  int64_t BestHits(int64_t cache_rows) const {
    std::map<int64_t, int64_t> waiting;  // cached rows, by the batch that needs them
    int64_t cached = 0;
    int64_t hits = 0;
    for (int64_t now = 0; now < std::ssize(batches_); ++now) {
      if (const auto due = waiting.extract(now)) {
        hits += due.mapped();
        cached -= due.mapped();
      }
      for (const int64_t room = std::max<int64_t>(cache_rows - batches_[now].rows, 0);
           cached > room;) {
        const auto last = std::prev(waiting.end());
        const int64_t evicted = std::min(last->second, cached - room);
        cached -= evicted;
        last->second -= evicted;
        if (last->second == 0) waiting.erase(last);
      }
      for (const Due& due : batches_[now].next) {
        waiting[due.batch] += due.rows;
        cached += due.rows;
      }
    }
    return hits;
  }

 private:
  struct Due {
    int64_t batch;
    int64_t rows = 0;
  };
  struct Batch {
    int64_t rows = 0;
    std::vector<Due> next;  // of those that come again
  };

  std::vector<Batch> batches_;
};

}  // namespace

std::vector<PolicyHits> HitsOfPolicies(const bench::Trace& trace, int64_t batch_size,
                                       const std::vector<int64_t>& cache_rows) {
  const NextUses uses(trace, batch_size);
  std::vector<PolicyHits> hits;
  hits.reserve(cache_rows.size());
  for (const int64_t rows : cache_rows) {
    hits.push_back({.lookups = uses.Lookups(),
                    .lru = HitsOf(CachePolicy::kLru, trace, batch_size, rows),
                    .frequency = HitsOf(CachePolicy::kFrequency, trace, batch_size, rows),
                    .best = uses.BestHits(rows),
                    .overflows = uses.Lookups() > rows * uses.batches()});
  }
  return hits;
}

}  // namespace recperf
