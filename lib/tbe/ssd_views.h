// The SSD TBE's tables as backend tensors, which its state dict builds on.

#pragma once

#include <memory>
#include <mutex>

#include "lib/tbe/link.h"
#include "lib/tbe/ssd_source.h"
#include "lib/tbe/ssd_tbe.h"

namespace recperf::internal {

// A view's TBE, which no thread can destroy while this lives.
class ViewAccess {
 public:
  explicit ViewAccess(const std::shared_ptr<TbeLink>& link)
      : lock_(link->mutex), tbe_(static_cast<SsdTbe*>(link->tbe)) {
    TORCH_CHECK(tbe_ != nullptr, "BackendTensor: its TBE has been destroyed");
  }

  SsdTbe* operator->() const { return tbe_; }

  std::shared_ptr<const RowSnapshot> Snapshot() const {
    const auto call = tbe_->Enter();
    return tbe_->source_->Snapshot();
  }
  std::shared_ptr<const IdList> Ids(int64_t table) const {
    const auto call = tbe_->Enter();
    return tbe_->source_->Ids(table);
  }
  // REQUIRES: the table expires.
  RowAges& Ages(int64_t table, bool to_change) const {
    const auto call = to_change ? tbe_->EnterToChange() : tbe_->Enter();
    return tbe_->ages().at(table);
  }

 private:
  const std::scoped_lock<ForkSafeMutex> lock_;
  SsdTbe* const tbe_;
};

// One part of a table's rows, by id.
std::shared_ptr<const LiveRowBackend> PartBackend(std::shared_ptr<TbeLink> tbe, int64_t table,
                                                  RowPart part);

inline BackendTensor Viewed(const BackendTensor& live, View view) {
  return view == View::kLive ? live : live.Snapshot();
}

}  // namespace recperf::internal
