#include "lib/store/row_buffer.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <mutex>
#include <utility>

#include "lib/core/huge_pages.h"
#include "lib/core/nvtx.h"
#include "lib/core/prefetch.h"
#include "lib/store/manifest.h"

namespace recperf::internal {
namespace {

// A row's place in the hash table, in the list, and in the copy of that which is sorted to save it.
constexpr int64_t kBytesOfKey = 96;
// Bounds the time for which a large read holds up the writer, and the other way round.
constexpr size_t kRowsAtOnce = 2048;

struct KeyHash {
  size_t operator()(RowKey key) const { return key.id + key.table * uint64_t{0xD6E8FEB86659FD93}; }
};

}  // namespace

class RowBuffer::Half {
 public:
  explicit Half(int64_t capacity) : capacity_(capacity) {}

  bool full() const { return bytes() >= capacity_; }
  int64_t bytes() const { return used_ + kBytesOfKey * std::ssize(rows_); }
  std::span<const BufferedRow> rows() const { return rows_; }

  const BufferedRow* Find(RowKey key) const {
    const auto found = numbers_.find(key);
    return found == numbers_.end() ? nullptr : &rows_[found->second];
  }

  // Where to put the row's bytes. With none, it is erased. REQUIRES: it is not full.
  std::byte* Place(RowKey key, int64_t bytes) {
    if (!memory_) memory_ = std::make_unique<HugeBuffer>(capacity_ + kMostRowBytes);
    // So that readers find no number without its row, should memory run out.
    if (rows_.size() == rows_.capacity()) rows_.reserve(2 * rows_.size() + 64);
    const auto [found, is_new] = numbers_.try_emplace(key, rows_.size());
    BufferedRow& row = is_new ? rows_.emplace_back(key) : rows_[found->second];
    if (std::ssize(row.bytes) != bytes) {
      row.bytes = {memory_->data() + used_, static_cast<size_t>(bytes)};
      used_ += bytes;
    }
    return row.bytes.data();
  }

  void Clear() {
    numbers_.clear();
    rows_.clear();
    used_ = 0;
  }

 private:
  const int64_t capacity_;
  std::unique_ptr<HugeBuffer> memory_;
  int64_t used_ = 0;
  std::vector<BufferedRow> rows_;
  boost::unordered_flat_map<RowKey, size_t, KeyHash> numbers_;
};

RowBuffer::RowBuffer(int64_t bytes, RowBytes row_bytes, Save save)
    : row_bytes_(std::move(row_bytes)),
      save_(std::move(save)),
      filling_(std::make_unique<Half>(bytes / 2)),
      full_(std::make_unique<Half>(bytes / 2)) {}

RowBuffer::~RowBuffer() {
  if (saving_.valid()) saving_.wait();
}

void RowBuffer::Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows) {
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    saving_.get();
  int64_t table = -1;
  int64_t bytes = 0;
  for (size_t i = 0; i < keys.size();) {
    {
      const std::scoped_lock lock(mutex_);
      for (const size_t end = std::min(i + kRowsAtOnce, keys.size()); i < end && !filling_->full();
           ++i) {
        if (!rows.empty() && std::exchange(table, keys[i].table) != keys[i].table)
          bytes = row_bytes_(table);
        std::byte* place = filling_->Place(keys[i], bytes);
        if (!rows.empty()) std::copy_n(rows[i], bytes, place);
      }
    }
    if (filling_->full()) StartSave(/*wait=*/nullptr);
  }
}

std::vector<RowBuffer::Found> RowBuffer::Read(std::span<const RowKey> keys,
                                              std::span<std::byte* const> rows) const {
  std::vector<Found> found(keys.size());
  std::vector<std::pair<size_t, std::span<const std::byte>>> copies;
  for (size_t first = 0; first < keys.size(); first += kRowsAtOnce, copies.clear()) {
    const std::shared_lock lock(mutex_);
    for (size_t i = first; i < std::min(first + kRowsAtOnce, keys.size()); ++i) {
      const BufferedRow* row = filling_->Find(keys[i]);
      if (row == nullptr) row = full_->Find(keys[i]);
      if (row == nullptr) continue;
      found[i] = row->bytes.empty() ? Found::kErased : Found::kRow;
      if (found[i] == Found::kRow) copies.emplace_back(i, row->bytes);
    }
    for (size_t c = 0; c < copies.size(); ++c) {
      if (c + kRowsAhead < copies.size()) {
        const auto [i, bytes] = copies[c + kRowsAhead];
        PrefetchRow(bytes.data(), std::ssize(bytes));
        PrefetchRow(rows[i], std::ssize(bytes));
      }
      std::ranges::copy(copies[c].second, rows[copies[c].first]);
    }
  }
  return found;
}

void RowBuffer::AwaitSave(const Interruptible* wait) {
  if (!saving_.valid()) return;
  while (saving_.wait_for(Interruptible::kPatience) != std::future_status::ready) {
    if (wait != nullptr) wait->Check("waiting for the store's write buffer");
  }
  saving_.get();
}

void RowBuffer::StartSave(const Interruptible* wait) {
  AwaitSave(wait);
  // First, so that the halves stay as they are if no thread can be started.
  saving_ = std::async(std::launch::async, [this, rows = filling_->rows()] {
    NameThisThread("recperf-flush");
    RECPERF_RANGE("store/flush", std::ssize(rows));
    save_(rows);
  });
  const std::scoped_lock lock(mutex_);
  std::swap(filling_, full_);
  filling_->Clear();
}

void RowBuffer::Flush(const Interruptible* wait) {
  if (!filling_->rows().empty()) StartSave(wait);
  AwaitSave(wait);
}

void RowBuffer::Forget() {
  const std::scoped_lock lock(mutex_);
  full_->Clear();
}

void RowBuffer::AddTo(StoreStats& stats) const {
  const std::shared_lock lock(mutex_);
  stats.buffer_bytes += filling_->bytes() + full_->bytes();
  stats.live_rows += std::ssize(filling_->rows());
}

}  // namespace recperf::internal
