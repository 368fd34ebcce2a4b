// A TBE whose rows are in a store on SSD, behind a row cache. To overlap reading with computing:
//
//   tbe.Prefetch(indices[0], offsets[0]);
//   for (i = 0; ...; ++i) {
//     tbe.Prefetch(indices[i + 1], offsets[i + 1]);
//     Loss(tbe.Lookup(indices[i], offsets[i])).backward();
//   }
//   tbe.Checkpoint();
//
// Only Checkpoint makes training last: opening a store resumes at its last checkpoint. A failure of
// the disk throws IoError, from then on, and leaves that checkpoint whole. In a forked child, every
// use of the rows throws InputError.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/tbe/tbe.h"
#include "lib/wrappers/backend_tensor.h"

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
};

enum class View {
  // Reads and writes the TBE's current rows, on the thread that trains.
  kLive,
  // Reads the rows as they are now, on any thread, while training goes on. It keeps the store open,
  // and the space of old rows in use, for as long as it lives.
  kSnapshot,
};

struct TableView {
  BackendTensor weights;
  std::vector<BackendTensor> optimizer_states;  // momentum1, then momentum2
};

// Says that a table is a range of the rows of a larger one, whose other rows other ranks have.
struct RowShard {
  int64_t first_row = 0;
  int64_t global_rows = 0;
};

class SsdTbe : public Tbe {
 public:
  // Creates the store, or opens it. Throws InputError for a bad config, for a store made with other
  // tables, seed, optimizer or offloading, and for one that is already open.
  SsdTbe(TbeConfig config, const SsdConfig& ssd);

  // Writes every row of the bounded tables now, with the value it would get on first use.
  // REQUIRES: a new store, and no rows used yet.
  void InitializeAllRows();

  // Waits for all prefetching, write-back and compaction under way.
  void Drain();
  // Hands every changed row to the store. That alone does not make it last.
  void Flush();
  // Saves weights, optimizer state and steps() as one atomic step.
  void Checkpoint();

  // One for each table. An unbounded table's tensors have no rows by range, only by id.
  std::vector<TableView> TableViews(View view = View::kLive);

  // For SaveCheckpoint and LoadCheckpoint: "NAME.weight", "NAME.momentum1" and "NAME.momentum2" of
  // each table, and "steps". NAME is "table_T" for a table without a name. `shards` is empty, or
  // has one entry per table. Throws InputError if a table is unbounded.
  std::map<std::string, at::Tensor> StateDict(View view = View::kLive,
                                              const std::vector<RowShard>& shards = {});

  SsdStats stats() const;
  StoreStats store_stats() const;
  // What a row takes in the store; state_bytes is 0 without optimizer offloading.
  RowFormat stored_row() const;
  bool direct_io() const;

 private:
  class Source;
  class Backend;
  Source* source_;  // owned by the base class
};

}  // namespace recperf
