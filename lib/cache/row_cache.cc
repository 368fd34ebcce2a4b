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

// A batch's traffic, by place.
struct RowCache::Job {
  bool empty() const { return victims.empty() && filled.empty() && erased.empty(); }

  bool refills = false;
  std::vector<RowKey> erased;
  // Demotions, write-backs, and then the tier's write-backs.
  std::vector<Place> victims;
  size_t cache_victims = 0;
  std::vector<RowKey> saved;
  // Promotions, and then rows of the store.
  std::vector<Place> filled;
  std::vector<RowKey> loaded;
  std::vector<Place> promoted;  // in the tier
  std::vector<Place> demoted;   // likewise
  Shifts shifts;
  Shifts tier_shifts;
};

RowCache::RowCache(const CacheOptions& options, std::vector<int64_t> slot_bytes,
                   RowBacking& backing, std::unique_ptr<SlotMemory> memory)
    : slot_bytes_(std::move(slot_bytes)),
      backing_(backing),
      directory_(options, slot_bytes_),
      places_(slot_bytes_),
      tier_places_(slot_bytes_),
      on_host_(memory == nullptr),
      memory_(memory ? std::move(memory) : HostSlots()) {
  const int64_t widest = std::ranges::max(slot_bytes_);
  memory_bytes_ = std::max(places_.RoomFor(std::min(options.bytes, options.rows * widest)), widest);
  memory_->Grow(memory_bytes_);
  tier_->Grow(tier_places_.RoomFor(options.host_tier_rows * widest));
  reader_.Post([this] { memory_->AdoptThread(); });
}

RowCache::~RowCache() = default;

void RowCache::Announce(std::span<const IdRun> runs) {
  failure_.Guard([&] { directory_.Announce(runs); });
}

void RowCache::Withdraw(std::span<const IdRun> runs) {
  failure_.Guard([&] { directory_.Withdraw(runs); });
}

RowCache::Ticket RowCache::Request(std::span<const IdRun> runs, Access access, Notice notice) {
  return failure_.Guard([&] {
    auto [ticket, job] = Admit(runs, access, notice);
    Post(std::move(job));
    // A batch that moves nothing still waits for earlier jobs: they may be loading its rows.
    ticket.job = last_job_;
    return std::move(ticket);
  });
}

RowCache::Ticket RowCache::Fetch(std::span<const IdRun> runs, Access access, Notice notice) {
  if (!on_host_) {
    Ticket ticket = Request(runs, access, notice);
    Await(ticket);
    return ticket;
  }
  return failure_.Guard([&] {
    std::pair<Ticket, Job> admitted = Admit(runs, access, notice);
    RECPERF_RANGE("cache/wait");
    const Stopwatch watch(stats_.wait_seconds);
    reader_.RunHere([&] {
      if (!admitted.second.empty()) Run(admitted.second);
    });
    writer_.WaitFor(0);  // only to learn of a failure
    return std::move(admitted.first);
  });
}

void RowCache::MarkDirty(const Ticket& ticket) {
  failure_.Check();
  directory_.MarkDirty(ticket.pinned);
}

void RowCache::Release(const Ticket& ticket) noexcept {
  if (failure_.happened()) return;
  try {
    failure_.Guard([&] { directory_.Release(ticket.pinned); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): the guard has kept it for the next call
  }
}

std::pair<RowCache::Ticket, RowCache::Job> RowCache::Admit(std::span<const IdRun> runs,
                                                           Access access, Notice notice) {
  RECPERF_RANGE("cache/admit");
  const Stopwatch watch(stats_.admit_seconds);
  Admission admission = directory_.Admit(runs, access, notice);
  const int64_t misses = std::ssize(admission.fills.keys);
  const int64_t tier_hits = std::ssize(admission.promotions.slots);
  stats_.misses += misses;
  stats_.tier_hits += tier_hits;
  stats_.hits += std::ssize(admission.pinned) - misses - tier_hits;
  stats_.write_backs += WriteBacksIn(admission);
  stats_.peak_rows = directory_.num_slots();
  Ticket ticket{std::move(admission.slots), std::move(admission.pinned)};
  return {std::move(ticket), Prepare(std::move(admission))};
}

void RowCache::Erase(std::vector<RowKey> keys) {
  RECPERF_RANGE("cache/erase", std::ssize(keys));
  failure_.Guard([&] {
    Traffic traffic = directory_.Forget(keys);
    stats_.misses += std::ssize(traffic.refills.keys);
    Job job = Prepare(std::move(traffic));
    job.erased = std::move(keys);
    Post(std::move(job));
  });
}

RowCache::Job RowCache::Prepare(Traffic traffic) {
  Job job = Plan(std::move(traffic));
  const int64_t end = places_.one_size() ? directory_.num_slots() * stride() : places_.end();
  stats_.peak_bytes = std::max(stats_.peak_bytes, end);
  if (end > memory_bytes_) {
    Drain();
    memory_->Grow(end + end / 4);
    memory_bytes_ = end + end / 4;
  }
  if (!job.shifts.from.empty()) ++packings_;
  return job;
}

void RowCache::Post(Job job) {
  if (job.empty()) return;
  const bool moves_pinned_rows = job.refills || !job.shifts.from.empty();
  last_job_ =
      reader_.Post([this, job = std::move(job), fence = memory_->FenceAfterKernels()]() mutable {
        fence();
        Run(job);
      });
  if (moves_pinned_rows) pinned_rows_job_ = last_job_;
}

RowCache::Job RowCache::Plan(Traffic traffic) {
  const TierMoves& down = traffic.demotions;
  const TierMoves& up = traffic.promotions;
  Job job{.refills = !traffic.refills.keys.empty()};
  places_.Append(down.slots, job.victims);
  places_.Append(traffic.write_backs.slots, job.victims);
  job.cache_victims = job.victims.size();
  tier_places_.Append(traffic.tier_write_backs.slots, job.victims);
  tier_places_.Append(up.tier_slots, job.promoted);

  if (!places_.one_size()) ChangePlaces(traffic, job);
  tier_places_.Append(down.tier_slots, job.demoted);
  places_.Append(up.slots, job.filled);
  places_.Append(traffic.fills.slots, job.filled);
  places_.Append(traffic.refills.slots, job.filled);
  job.saved = Joined(std::move(traffic.write_backs.keys), traffic.tier_write_backs.keys);
  job.loaded = Joined(std::move(traffic.fills.keys), traffic.refills.keys);
  return job;
}

void RowCache::ChangePlaces(const Traffic& traffic, Job& job) {
  const TierMoves& down = traffic.demotions;
  const TierMoves& up = traffic.promotions;
  std::vector<SlotPlaces::NewRow> added;
  added.reserve(std::max(down.slots.size(), up.slots.size() + traffic.fills.slots.size()));
  for (size_t i = 0; i < down.slots.size(); ++i)
    added.push_back({down.tier_slots[i], job.victims[i].bytes});
  job.tier_shifts = tier_places_.Change(traffic.tier_freed, added);
  added.clear();
  for (size_t i = 0; i < up.slots.size(); ++i)
    added.push_back({up.slots[i], job.promoted[i].bytes});
  for (size_t i = 0; i < traffic.fills.slots.size(); ++i)
    added.push_back({traffic.fills.slots[i], slot_bytes_[traffic.fills.keys[i].table]});
  job.shifts = places_.Change(traffic.freed, added);
}

void RowCache::Run(Job& job) {
  writer_.WaitForAll();
  RECPERF_RANGE("cache/fill", std::ssize(job.loaded));
  const Stopwatch watch(load_seconds_);
  if (!job.erased.empty()) backing_.Erase(job.erased);
  const std::vector<std::byte*> victims = LayOut(job.victims, aside_);
  memory_->CopyOut(std::span(job.victims).first(job.cache_victims), victims);
  tier_->CopyOut(std::span(job.victims).subspan(job.cache_victims),
                 std::span(victims).subspan(job.cache_victims));
  if (!job.saved.empty()) {
    writer_.Post([this, keys = std::move(job.saved),
                  rows = std::vector(victims.begin() + std::ssize(job.demoted), victims.end())] {
      RECPERF_RANGE("cache/write_back", std::ssize(keys));
      Save(keys, rows);
    });
  }

  memory_->Shift(job.shifts);
  const std::vector<std::byte*> rows = memory_->BeginFill(job.filled);
  tier_->CopyOut(job.promoted, rows);
  tier_->Shift(job.tier_shifts);
  CopyRows(job.demoted, victims, tier_->BeginFill(job.demoted));
  if (!job.loaded.empty()) backing_.Load(job.loaded, std::span(rows).subspan(job.promoted.size()));
  memory_->EndFill();
}

std::span<const int64_t> RowCache::RowsOf(Ticket& ticket) const {
  if (places_.one_size()) return ticket.slots;
  failure_.Check();
  if (ticket.packing == packings_) return ticket.rows;
  ticket.rows.resize(ticket.slots.size());
  std::ranges::transform(ticket.slots, ticket.rows.begin(), [this](int64_t slot) {
    return slot < 0 ? slot : places_[slot].offset / places_.unit();
  });
  ticket.packing = packings_;
  return ticket.rows;
}

std::byte* RowCache::rows() {
  if (pinned_rows_job_ > 0) Await({.job = pinned_rows_job_});
  pinned_rows_job_ = 0;
  return memory_->rows();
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
  memory_->FenceAfterKernels()();
  const auto save = [this](const Moves& moves, const SlotPlaces& of_slot, SlotMemory& memory) {
    std::vector<Place> places;
    of_slot.Append(moves.slots, places);
    for (size_t first = 0, count = 0; first < places.size(); first += count) {
      count = RowsAtOnce(std::span(places).subspan(first));
      const std::span<const Place> some = std::span(places).subspan(first, count);
      const std::vector<std::byte*> rows = LayOut(some, aside_);
      memory.CopyOut(some, rows);
      Save(std::span(moves.keys).subspan(first, count), rows);
    }
  };
  save(dirty.write_backs, places_, *memory_);
  save(dirty.tier_write_backs, tier_places_, *tier_);
}

CacheStats RowCache::stats() const {
  CacheStats stats = stats_;
  stats.load_seconds = load_seconds_;
  stats.save_seconds = save_seconds_;
  return stats;
}

}  // namespace recperf::internal
