#include "lib/tbe/cached_rows.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace recperf::internal {
namespace {

std::vector<IdRun> RunsOf(const IdBatch& batch) {
  std::vector<IdRun> runs;
  runs.reserve(batch.tables.size());
  for (size_t r = 0; r < batch.tables.size(); ++r) runs.push_back({batch.tables[r], batch.run(r)});
  return runs;
}

Access AccessOf(const IdBatch& batch) {
  return batch.training ? Access::kTraining : Access::kReadOnly;
}

std::map<int64_t, int64_t> RowsBySize(const TbeConfig& config,
                                      const std::vector<int64_t>& slot_bytes) {
  std::map<int64_t, int64_t> rows_by_size;
  for (size_t t = 0; t < slot_bytes.size(); ++t) {
    const int64_t rows = config.tables[t].rows;
    rows_by_size[slot_bytes[t]] += rows == kUnboundedRows ? INT32_MAX : rows;
  }
  return rows_by_size;
}

CacheOptions CacheOptionsOf(const TbeConfig& config, const SsdConfig& ssd,
                            const std::vector<int64_t>& slot_bytes) {
  CacheOptions options{ssd.cache_rows > 0 ? ssd.cache_rows : INT32_MAX, ssd.write_back,
                       ssd.cache_policy, ssd.host_tier_rows};
  options.bytes = MostBytesOfRows(config, slot_bytes, options.rows);
  // A row that was stored without an update would have no age, and so never expire.
  if (std::ranges::any_of(config.tables, [](auto& table) { return table.expire_after_steps > 0; }))
    options.write_back = WriteBack::kDirtyRows;
  if (ssd.cache_bytes == 0) return options;

  const std::map<int64_t, int64_t> rows_by_size = RowsBySize(config, slot_bytes);
  const int64_t waste =
      rows_by_size.size() > 1 ? ssd.cache_bytes / (SlotPlaces::kRowsPerWaste + 1) : 0;
  options.bytes = std::min(options.bytes, ssd.cache_bytes - waste);
  // The rows are the most if they are the narrowest.
  int64_t bytes_left = options.bytes;
  int64_t most_rows = 0;
  for (const auto& [bytes, count] : rows_by_size) {
    const int64_t rows = std::min(bytes_left / bytes, count);
    most_rows += rows;
    bytes_left -= rows * bytes;
  }
  options.rows = std::clamp<int64_t>(most_rows, 1, options.rows);
  return options;
}

}  // namespace

int64_t MostBytesOfRows(const TbeConfig& config, const std::vector<int64_t>& slot_bytes,
                        int64_t rows) {
  const std::map<int64_t, int64_t> rows_by_size = RowsBySize(config, slot_bytes);
  int64_t bytes = 0;
  for (const auto& [size, available] : std::views::reverse(rows_by_size)) {
    const int64_t count = std::min(rows, available);
    bytes += count * size;
    rows -= count;
  }
  return bytes;
}

class CachedRows::CacheLease : public Lease {
 public:
  // `pin` is RowCache::Request or Fetch.
  CacheLease(CachedRows& source, IdBatch batch, decltype(&RowCache::Request) pin)
      : source_(source), batch_(std::move(batch)), ticket_(Pin(pin)) {}
  ~CacheLease() override { source_.cache().Release(ticket_); }

  std::span<const int64_t> ids() const override { return batch_.ids; }
  std::span<const int64_t> rows() const override { return source_.cache().RowsOf(ticket_); }
  int64_t version() const override { return source_.cache().packings(); }
  void MarkChanged() override {
    source_.cache().MarkDirty(ticket_);
    ++source_.changes_;
  }

  const IdBatch& batch() const { return batch_; }
  void Await() { source_.cache().Await(ticket_); }

 private:
  RowCache::Ticket Pin(decltype(&RowCache::Request) pin) {
    // First, because nothing may fail between Arrive and the cache's call.
    const std::vector<IdRun> runs = RunsOf(batch_);
    return (source_.cache().*pin)(runs, AccessOf(batch_), source_.Arrive(batch_));
  }

  CachedRows& source_;
  const IdBatch batch_;
  mutable RowCache::Ticket ticket_;
};

CachedRows::CachedRows(const TbeConfig& config, const SsdConfig& ssd,
                       const std::vector<int64_t>& slot_bytes, std::shared_ptr<RowBacking> backing,
                       std::unique_ptr<SlotMemory> memory)
    : depth_(ssd.prefetch_depth),
      looks_ahead_(ssd.cache_policy == CachePolicy::kLookahead),
      backing_(std::move(backing)),
      cache_(std::make_unique<RowCache>(CacheOptionsOf(config, ssd, slot_bytes), slot_bytes,
                                        *backing_, std::move(memory))) {}

CachedRows::~CachedRows() = default;

void CachedRows::Prefetch(IdBatch batch) {
  if (depth_ == 0) return;
  // A hint that is never used must not pin its rows for good.
  if (std::ssize(prefetched_) > depth_) prefetched_.pop_front();
  prefetched_.push_back(std::make_unique<CacheLease>(*this, std::move(batch), &RowCache::Request));
}

void CachedRows::Announce(const IdBatch& batch) {
  if (!looks_ahead_) return;
  if (std::ssize(announced_) == kMostAnnouncedBatches) WithdrawFirst();
  const std::vector<IdRun> runs = RunsOf(batch);
  announced_.push_back(batch);
  cache_->Announce(runs);
}

Notice CachedRows::Arrive(const IdBatch& batch) {
  // The TBE may have changed between training and evaluation since.
  const auto match = std::ranges::find_if(announced_, [&](const IdBatch& other) {
    return other.starts == batch.starts && other.tables == batch.tables && other.ids == batch.ids;
  });
  if (match == announced_.end()) return Notice::kNone;
  for (ptrdiff_t skipped = match - announced_.begin(); skipped > 0; --skipped) WithdrawFirst();
  announced_.pop_front();
  return Notice::kAnnounced;
}

void CachedRows::WithdrawFirst() {
  cache_->Withdraw(RunsOf(announced_.front()));
  announced_.pop_front();
}

std::unique_ptr<Lease> CachedRows::Acquire(IdBatch batch) {
  const auto match = std::ranges::find(prefetched_, batch, &CacheLease::batch);
  if (match == prefetched_.end())
    return std::make_unique<CacheLease>(*this, std::move(batch), &RowCache::Fetch);
  std::unique_ptr<CacheLease> lease = std::move(*match);
  prefetched_.erase(prefetched_.begin(), match + 1);
  lease->Await();
  return lease;
}

void CachedRows::Erase(int64_t table, std::span<const int64_t> ids) {
  std::vector<RowKey> keys(ids.size());
  std::ranges::transform(ids, keys.begin(), [table](int64_t id) { return RowKey{table, id}; });
  ++changes_;
  cache_->Erase(std::move(keys));
}

SsdStats CachedRows::Stats(int64_t first_touches) const {
  const CacheStats cache = cache_->stats();
  return {.cache_hits = cache.hits,
          .store_reads = cache.misses,
          .store_writes = cache.write_backs,
          .peak_cache_rows = cache.peak_rows,
          .wait_seconds = cache.wait_seconds,
          .host_tier_hits = cache.tier_hits,
          .first_touches = first_touches,
          .admit_seconds = cache.admit_seconds,
          .read_seconds = cache.load_seconds,
          .write_seconds = cache.save_seconds,
          .peak_cache_bytes = cache.peak_bytes};
}

}  // namespace recperf::internal
