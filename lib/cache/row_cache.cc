#include "lib/cache/row_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "lib/core/nvtx.h"

namespace recperf::internal {
namespace {

// Adds the time that it lives to a total.
template <class Total>
class Stopwatch {
 public:
  explicit Stopwatch(Total& seconds) : seconds_(seconds) {}
  ~Stopwatch() { seconds_ += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Total& seconds_;
  const Clock::time_point start_ = Clock::now();
};

template <class T>
std::vector<T> Joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

int64_t WriteBacksIn(const Traffic& traffic) {
  return std::ssize(traffic.write_backs.keys) + std::ssize(traffic.tier_write_backs.keys);
}

}  // namespace

RowCache::RowCache(const CacheOptions& options, int64_t row_bytes, RowBacking& backing,
                   std::unique_ptr<SlotMemory> memory)
    : row_bytes_(row_bytes),
      backing_(backing),
      directory_(options),
      memory_(memory ? std::move(memory) : HostSlots(row_bytes)),
      memory_slots_(options.rows),
      tier_(options.host_tier_rows * row_bytes) {
  memory_->Grow(memory_slots_);
}

RowCache::~RowCache() = default;

RowCache::Ticket RowCache::Request(std::span<const IdRun> runs, Access access) {
  RECPERF_RANGE("cache/admit");
  const Stopwatch watch(stats_.admit_seconds);
  return failure_.Guard([&] { return Admit(runs, access); });
}

void RowCache::MarkDirty(const Ticket& ticket) {
  failure_.Check();
  directory_.MarkDirty(ticket.pinned);
}

void RowCache::Release(const Ticket& ticket) {
  if (!failure_.happened()) directory_.Release(ticket.pinned);
}

RowCache::Ticket RowCache::Admit(std::span<const IdRun> runs, Access access) {
  Admission admission = directory_.Admit(runs, access);
  const int64_t misses = std::ssize(admission.fills.keys);
  const int64_t tier_hits = std::ssize(admission.promotions.slots);
  stats_.misses += misses;
  stats_.tier_hits += tier_hits;
  stats_.hits += std::ssize(admission.pinned) - misses - tier_hits;
  stats_.write_backs += WriteBacksIn(admission);
  stats_.peak_rows = directory_.num_slots();

  // A batch that moves nothing still waits for earlier jobs: they may be loading its rows.
  Ticket ticket{std::move(admission.slots), std::move(admission.pinned), last_job_};
  if (misses + tier_hits + WriteBacksIn(admission) == 0 && admission.demotions.slots.empty())
    return ticket;
  if (const int64_t slots = directory_.num_slots(); slots > memory_slots_) {
    Drain();
    memory_->Grow(slots + slots / 4);
    memory_slots_ = slots + slots / 4;
  }
  ticket.job = last_job_ =
      reader_.Post([this, traffic = std::move(admission), fence = memory_->FenceAfterKernels()] {
        fence();
        Move(traffic);
      });
  return ticket;
}

void RowCache::Move(const Traffic& traffic) {
  writer_.WaitForAll();
  RECPERF_RANGE("cache/fill", std::ssize(traffic.fills.keys));
  const Stopwatch watch(load_seconds_);
  const TierMoves& down = traffic.demotions;
  const TierMoves& up = traffic.promotions;
  std::vector<std::byte*> victims =
      CopyAside(Joined(down.slots, traffic.write_backs.slots), traffic.tier_write_backs.slots);
  if (WriteBacksIn(traffic) > 0) {
    writer_.Post([this, keys = Joined(traffic.write_backs.keys, traffic.tier_write_backs.keys),
                  rows = std::vector(victims.begin() + std::ssize(down.slots), victims.end())] {
      RECPERF_RANGE("cache/write_back", std::ssize(keys));
      Save(keys, rows);
    });
  }

  const std::vector<std::byte*> rows = memory_->BeginFill(Joined(up.slots, traffic.fills.slots));
  for (size_t i = 0; i < up.slots.size(); ++i)
    std::copy_n(TierRow(up.tier_slots[i]), row_bytes_, rows[i]);
  for (size_t i = 0; i < down.slots.size(); ++i)
    std::copy_n(victims[i], row_bytes_, TierRow(down.tier_slots[i]));
  if (!traffic.fills.keys.empty())
    backing_.Load(traffic.fills.keys, std::span(rows).subspan(up.slots.size()));
  memory_->EndFill();
}

std::vector<std::byte*> RowCache::CopyAside(std::span<const int32_t> slots,
                                            std::span<const int32_t> tier_slots) {
  std::vector<std::byte*> rows(slots.size() + tier_slots.size());
  aside_.resize(std::max<size_t>(aside_.size(), rows.size() * row_bytes_));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = &aside_[i * row_bytes_];
  memory_->CopyOut(slots, aside_.data());
  for (size_t i = 0; i < tier_slots.size(); ++i)
    std::copy_n(TierRow(tier_slots[i]), row_bytes_, rows[slots.size() + i]);
  return rows;
}

void RowCache::Save(std::span<const RowKey> keys, std::span<std::byte* const> rows) {
  const Stopwatch watch(save_seconds_);
  backing_.Save(keys, rows);
}

void RowCache::Await(const Ticket& ticket) {
  RECPERF_RANGE("cache/wait");
  const Stopwatch watch(stats_.wait_seconds);
  failure_.Guard([&] {
    reader_.WaitFor(ticket.job);
    writer_.WaitFor(0);  // only to learn of a failure
  });
}

void RowCache::Drain() {
  RECPERF_RANGE("cache/drain");
  failure_.Guard([this] {
    reader_.WaitForAll();
    writer_.WaitForAll();
  });
}

void RowCache::Flush() {
  Drain();
  failure_.Guard([this] { SaveDirtyRows(); });
}

void RowCache::SaveDirtyRows() {
  const Traffic dirty = directory_.TakeDirty();
  RECPERF_RANGE("cache/flush", WriteBacksIn(dirty));
  stats_.write_backs += WriteBacksIn(dirty);
  const size_t rows_at_once = 1 + (8 << 20) / row_bytes_;  // bounds the memory for copies
  memory_->FenceAfterKernels()();
  for (const Moves* moves : {&dirty.write_backs, &dirty.tier_write_backs}) {
    for (size_t i = 0; i < moves->keys.size(); i += rows_at_once) {
      const size_t count = std::min(rows_at_once, moves->keys.size() - i);
      const auto slots = std::span(moves->slots).subspan(i, count);
      Save(std::span(moves->keys).subspan(i, count),
           moves == &dirty.write_backs ? CopyAside(slots, {}) : CopyAside({}, slots));
    }
  }
}

CacheStats RowCache::stats() const {
  CacheStats stats = stats_;
  stats.load_seconds = load_seconds_;
  stats.save_seconds = save_seconds_;
  return stats;
}

}  // namespace recperf::internal
