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

#include "lib/tbe/ssd_stats.h"
#include "lib/tbe/tbe.h"
#include "lib/wrappers/backend_tensor.h"

namespace recperf {

namespace internal {
class ViewAccess;
}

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
  // For an unbounded table, instead of global_rows: its ids are first_row + id_stride * n.
  int64_t id_stride = 0;
};

class SsdTbe : public Tbe {
 public:
  // Creates the store, or opens it. Throws InputError for a bad config, for a store made with other
  // tables, seed, optimizer or offloading, and for one that is already open. A table may have
  // gained rows, and the list may have gained tables at its end. With ssd.store.read_only, the TBE
  // stays in eval mode, and every call that would change a row throws.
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
  // has one entry per table.
  //
  // A table that expires also has "NAME.weight_age". An unbounded one has only its stored rows, and
  // their ids as "NAME.weight_id". A load replaces all its rows by those that are in its shard.
  std::map<std::string, at::Tensor> StateDict(View view = View::kLive,
                                              const std::vector<RowShard>& shards = {});

  SsdStats stats() const;
  StoreStats store_stats() const;
  // The store's format, which is that of the widest table that it was made with. state_bytes is 0
  // without optimizer offloading.
  RowFormat stored_row() const;
  // What a row of one table takes in the store.
  int64_t stored_row_bytes(int64_t table) const;
  bool direct_io() const;

 private:
  friend class internal::ViewAccess;
  class Source;
  Source* source_;  // owned by the base class
};

}  // namespace recperf
