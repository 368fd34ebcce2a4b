#pragma once

#include <cstdint>

namespace recperf {

// Totals since the TBE was opened. The counts are exact for a given sequence of calls.
struct SsdStats {
  int64_t cache_hits = 0;    // distinct rows of a batch that were cached
  int64_t store_reads = 0;   // those that were asked of the store
  int64_t store_writes = 0;  // rows written back
  int64_t peak_cache_rows = 0;
  double wait_seconds = 0;     // that the calling thread has waited for rows
  int64_t host_tier_hits = 0;  // rows that came from the host tier
  int64_t first_touches = 0;   // store reads that found no row; exact after Drain
  double admit_seconds = 0;    // that the calling thread has spent on hits and victims
  double read_seconds = 0;     // that a worker has spent filling slots
  double write_seconds = 0;    // that saving rows has taken
  int64_t peak_cache_bytes = 0;
};

}  // namespace recperf
