// What the path benchmarks work on: an SSD TBE of one table, and a dense twin that follows it while
// the benchmark is being checked.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "bench/tbe_rows/filled_stores.h"
#include "bench/tbe_rows/model.h"
#include "lib/support/scratch_folder.h"
#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/ssd_tbe.h"

namespace recperf::bench {

class PathFixture {
 public:
  // REQUIRES: the model has one table, with 2^n rows and n >= 8.
  PathFixture(const Model& model, const SsdConfig& ssd, FilledStores& filled);

  int64_t rows() const { return config_.tables[0].rows; }
  // How many distinct rows a batch has: a sixteenth of all.
  int64_t batch_rows() const { return rows() / 16; }
  int64_t row_bytes() const;

  // Changes take effect at the next Open.
  SsdConfig& ssd() { return ssd_; }
  // Each closes the TBE, and chooses the store that Open opens.
  void UseFilledStore();
  void UseNewStore();
  void Open();

  // REQUIRES: it is open.
  SsdTbe& tbe() { return *tbe_; }
  DenseTbe& dense() { return dense_; }
  // Zeros while it is closed.
  SsdStats stats() const;

  // Takes the next batch of a walk that visits the ids below `span` in scattered order, again and
  // again. REQUIRES: `span` is a power of 2.
  void Advance(int64_t span);
  // Adds to each id of the batch.
  void Shift(int64_t by) { ids_ = ids_.add(by); }

  // On the batch: a lookup in eval mode, and a training step.
  void Lookup();
  void Train();
  // The twin walks the same ids on its own, for a ceiling.
  void DrawForTwin();
  void LookupInMemory();

  // Until this is called, the twin trains too, and outputs that differ from its own fail the
  // benchmark. It compares the rows that were last trained.
  void FinishCheck();

 private:
  at::Tensor Walk(int64_t& walked) const;
  void Step(bool train);

  const TbeConfig config_;
  SsdConfig ssd_;
  FilledStores& filled_;
  DenseTbe dense_;
  std::optional<ScratchFolder> scratch_;
  std::optional<SsdTbe> tbe_;
  at::Tensor offsets_;
  at::Tensor grad_output_;
  at::Tensor ids_;
  at::Tensor trained_;
  at::Tensor twin_ids_;
  int64_t span_ = 1;
  int64_t walked_ = 0;
  int64_t twin_walked_ = 0;
  bool checking_ = true;
};

}  // namespace recperf::bench
