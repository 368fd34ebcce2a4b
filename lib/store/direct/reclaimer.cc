#include "lib/store/direct/reclaimer.h"

#include <algorithm>
#include <future>
#include <utility>

#include "lib/core/nvtx.h"

namespace recperf::internal {
namespace {

// Files are kept within this many times the live rows' bytes. More would save copying.
constexpr double kFileBytesPerLiveByte = 1.85;
// Rows of a few bytes cannot meet that, because of their keys and checksums.
constexpr double kFewestDeadPerLiveRow = 0.25;
constexpr int64_t kBlocksAtOnce = 8;

double DeadPerLiveRow(const BlockLayout& layout) {
  const double payload = static_cast<double>(layout.rows() * layout.row_bytes()) /
                         static_cast<double>(layout.block_bytes());
  return std::max(kFileBytesPerLiveByte * payload - 1, kFewestDeadPerLiveRow);
}

}  // namespace

Reclaimer::Reclaimer(const BlockLayout& layout, RowMap& map, const LogReader& reader,
                     LogWriter& writer)
    : layout_(layout),
      map_(map),
      reader_(reader),
      writer_(writer),
      dead_per_live_row_(DeadPerLiveRow(layout)),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

int64_t Reclaimer::MostDeadRows(const RowIndex& index) const {
  return static_cast<int64_t>(dead_per_live_row_ * static_cast<double>(index.size()));
}

bool Reclaimer::FarBehind() {
  return map_.With([this](const SegmentSet& segments, const RowIndex& index) {
    return segments.DeadRows() > MostDeadRows(index) + index.size() / 2;
  });
}

void Reclaimer::KeepUp() {
  const bool due = map_.With([this](const SegmentSet& segments, const RowIndex& index) {
    return segments.HasUnused() || segments.Victim(MostDeadRows(index)) != nullptr;
  });
  std::unique_lock lock(mutex_);
  if (due) {
    const int64_t request = ++requested_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return failure_ || finished_ >= request || !FarBehind(); });
  }
  if (failure_) std::rethrow_exception(failure_);
}

void Reclaimer::Finish(bool all_dead_rows, const Interruptible* wait) {
  std::unique_lock lock(mutex_);
  const int64_t request = ++requested_;
  all_dead_rows_ |= all_dead_rows;
  changed_.notify_all();
  const auto done = [&] { return failure_ || finished_ >= request; };
  while (!changed_.wait_for(lock, Interruptible::kPatience, done)) {
    if (wait != nullptr) wait->Check("waiting for the store's compaction");
  }
  if (failure_) std::rethrow_exception(failure_);
}

void Reclaimer::Work(const std::stop_token& stop) {
  NameThisThread("recperf-reclaim");
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return requested_ > finished_; }) &&
         !stop.stop_requested()) {
    const int64_t request = requested_;
    const bool all_dead_rows = all_dead_rows_;
    lock.unlock();
    try {
      const bool worked = Step(all_dead_rows, stop);
      lock.lock();
      if (!worked) finished_ = request;
      if (!worked && all_dead_rows) all_dead_rows_ = false;
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
    }
    changed_.notify_all();
    if (failure_) return;
  }
}

bool Reclaimer::Step(bool all_dead_rows, const std::stop_token& stop) {
  std::vector<SegmentRef> unused;
  int64_t live = 0;
  const SegmentRef victim = map_.With([&](SegmentSet& segments, const RowIndex& index) {
    unused = segments.TakeUnused();
    SegmentRef chosen = segments.Victim(all_dead_rows ? 0 : MostDeadRows(index));
    if (chosen) live = chosen->live;
    return chosen;
  });
  for (SegmentRef& segment : unused) writer_.Discard(std::move(segment));
  if (!victim) return false;

  RECPERF_RANGE("store/reclaim", live);
  writer_.Drain(*victim);
  if (live > 0) MoveAllLiveRows(victim, stop);
  if (stop.stop_requested()) return true;
  map_.With([&](auto&&...) { victim->state = Segment::State::kEmptied; });
  ++emptied_segments_;
  return true;
}

void Reclaimer::MoveAllLiveRows(const SegmentRef& segment, const std::stop_token& stop) {
  std::atomic<int64_t> next = 0;
  const auto work = [&](std::vector<std::byte>& buffer) {
    while (!stop.stop_requested()) {
      const int64_t block = next.fetch_add(kBlocksAtOnce);
      if (block >= segment->blocks) return;
      MoveLiveRows(segment, block, std::min(block + kBlocksAtOnce, segment->blocks), buffer);
    }
  };
  // Some threads copy while the others wait for the disk. If none can be started, the deferred call
  // finds nothing left.
  std::vector<std::future<void>> others;
  for (int64_t i = 1; i < std::ssize(moving_) && i * kBlocksAtOnce < segment->blocks; ++i) {
    others.push_back(
        std::async(std::launch::async | std::launch::deferred, [&, i] { work(moving_[i]); }));
  }
  work(moving_[0]);
  for (std::future<void>& other : others) other.get();
}

void Reclaimer::MoveLiveRows(const SegmentRef& segment, int64_t begin, int64_t end,
                             std::vector<std::byte>& buffer) {
  std::vector<RowKey> keys;
  std::vector<Location> from;
  const std::vector<std::vector<RowKey>> written = reader_.ReadKeys(*segment, begin, end);
  map_.With([&](auto&&...) {
    for (int64_t block = begin; block < end; ++block) {
      for (int64_t row = 0; row < std::ssize(written[block - begin]); ++row) {
        if (segment->IsDead(block * layout_.rows() + row)) continue;
        keys.push_back(written[block - begin][row]);
        from.emplace_back(segment->slot, block, row);
      }
    }
  });
  Pins pins(segment->slot + 1);
  pins.back() = segment;
  buffer.resize(std::max<size_t>(buffer.size(), keys.size() * layout_.row_bytes()));
  std::vector<std::byte*> rows(keys.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = &buffer[i * layout_.row_bytes()];
  reader_.ReadRows(keys, from, pins, rows, nullptr);
  writer_.Move(keys, rows, from);
}

}  // namespace recperf::internal
