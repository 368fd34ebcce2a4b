// What checkpoints must know of a TBE's backend tensors beyond their values.
//
// A table with unbounded ids is in a state dict as a list: one backend tensor with the ids of its
// stored rows, and others with a row for each of those ids. Their backends have these interfaces
// too. A save puts the ranks' lists one after another, and a load goes by id, not by position.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace recperf::internal {

class ListedRows {
 public:
  virtual ~ListedRows() = default;
  // A snapshot lists the rows anew, so it may have another count.
  virtual int64_t count() const = 0;
};

class LiveListedRows : public ListedRows {
 public:
  // The same for all tensors of one list.
  virtual const void* list() const = 0;
  virtual bool holds_ids() const = 0;
  // Erases all rows of the table.
  virtual void Clear() const = 0;
  // Passes over the ids that other ranks have.
  virtual void WriteById(const at::Tensor& ids, const at::Tensor& values) const = 0;
};

// Tells about the rows of other tensors, as their ages do. A load writes it after those.
class RowNotes {
 public:
  virtual ~RowNotes() = default;
  // For after the load of a checkpoint that lacks it.
  virtual void Reset() const = 0;
};

// Null unless `tensor` is the whole of such a backend tensor.
const ListedRows* AsListed(const at::Tensor& tensor);
// Null unless it is a view of one.
const RowNotes* AsNotes(const at::Tensor& tensor);

}  // namespace recperf::internal
