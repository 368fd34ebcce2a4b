// Where a TBE's rows are while the kernels work on them. This is all that the dense and the SSD
// TBE differ in. Needs no libtorch.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/tbe_args.h"
#include "lib/core/error.h"
#include "lib/tbe/row_layout.h"

namespace recperf {

// Checked ids in runs: run r is ids[starts[r]] to ids[starts[r + 1] - 1], of table tables[r].
struct IdBatch {
  std::vector<int64_t> ids;
  std::vector<int64_t> starts;
  std::vector<int64_t> tables;
  bool training = false;

  std::span<const int64_t> run(size_t r) const {
    return std::span(ids).subspan(starts[r], starts[r + 1] - starts[r]);
  }
  bool operator==(const IdBatch&) const = default;
};

// Keeps a batch's rows in memory for as long as it lives.
class Lease {
 public:
  virtual ~Lease() = default;
  virtual std::span<const int64_t> ids() const = 0;
  // For each id, its row in RowSource::Rows of its table; negative for a pruned id.
  virtual std::span<const int64_t> rows() const = 0;
  virtual void MarkChanged() = 0;
  // rows() holds for as long as this stays the same.
  virtual int64_t version() const { return 0; }
};

class RowSource {
 public:
  virtual ~RowSource() = default;
  // A hint that Acquire will be called with these ids.
  virtual void Prefetch(IdBatch batch) = 0;
  // A hint that one of the two will be, after the batches that were announced before.
  virtual void Announce(const IdBatch& /*batch*/) {}
  virtual std::unique_ptr<Lease> Acquire(IdBatch batch) = 0;
  // Valid until the next Prefetch, Acquire or Erase, and not beyond the TBE's call.
  virtual kernels::RowArray Rows(int64_t table) const = 0;
  // Gives the rows their first values again, also those of a lease.
  virtual void Erase(int64_t /*table*/, std::span<const int64_t> /*ids*/) {
    throw InputError("this kind of TBE cannot erase rows");
  }
  // Those that a lease has changed since they were last erased.
  virtual void ListIds(int64_t /*table*/, const RowStore::TakeIds& /*take*/) {
    throw InputError("this kind of TBE cannot list its rows");
  }
  // Whether an id is its own row, so that the host need not see it.
  virtual bool IdsAreRows() const { return false; }
  // If so, and on a GPU: a bit there for each row, to set in place of Lease::MarkChanged.
  virtual uint32_t* ChangedRowsOnGpu(int64_t /*table*/) { return nullptr; }
  virtual bool ReadOnly() const { return false; }
  // Whether a forked child can use and destroy its copy.
  virtual bool SurvivesFork() const { return true; }
  // Whether the user can now change rows without a call of the TBE.
  virtual bool Exposed() const { return false; }
};

// `state` is the first row's state, which is laid out as in a cached row.
inline kernels::RowArray RowArrayOf(const TableLayout& layout, int64_t rows, std::byte* weights,
                                    int64_t weight_stride, std::byte* state, int64_t state_stride) {
  const auto state_field = [&](const PartLayout& part) -> kernels::Field {
    if (part.width == 0) return {};
    return {state + (part.offset - layout.state_offset), state_stride, part.precision};
  };
  const PartLayout& own = layout[RowPart::kWeights];
  return {{weights, weight_stride, own.precision},
          state_field(layout[RowPart::kMomentum1]),
          state_field(layout[RowPart::kMomentum2]),
          rows,
          own.width};
}

}  // namespace recperf
