#include "lib/tbe/ssd_tbe.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/nvtx.h"
#include "lib/tbe/gpu_slots.h"
#include "lib/tbe/link.h"
#include "lib/tbe/ssd_source.h"

namespace recperf {
namespace {

internal::RowCache::Ticket Request(internal::RowCache& cache, const IdBatch& batch) {
  std::vector<internal::IdRun> runs;
  runs.reserve(batch.tables.size());
  for (size_t r = 0; r < batch.tables.size(); ++r) {
    runs.push_back({batch.tables[r], std::span(batch.ids).subspan(
                                         batch.starts[r], batch.starts[r + 1] - batch.starts[r])});
  }
  return cache.Request(runs,
                       batch.training ? internal::Access::kTraining : internal::Access::kReadOnly);
}

}  // namespace

class SsdTbe::Source::CacheLease : public Lease {
 public:
  CacheLease(Source& source, IdBatch batch)
      : source_(source), batch_(std::move(batch)), ticket_(Request(source.cache_, batch_)) {}
  ~CacheLease() override { source_.cache_.Release(ticket_); }

  std::span<const int64_t> ids() const override { return batch_.ids; }
  std::span<const int64_t> rows() const override { return ticket_.slots; }
  void MarkChanged() override {
    source_.cache_.MarkDirty(ticket_);
    source_.snapshot_.reset();
  }

  const IdBatch& batch() const { return batch_; }
  void Await() { source_.cache_.Await(ticket_); }

 private:
  Source& source_;
  const IdBatch batch_;
  const internal::RowCache::Ticket ticket_;
};

SsdTbe::Source::Source(const TbeConfig& config, const SsdConfig& ssd, c10::Device device)
    : depth_(ssd.prefetch_depth),
      stored_(std::make_shared<internal::StoredRows>(config, ssd)),
      cache_({ssd.cache_rows, ssd.write_back, ssd.cache_policy, ssd.host_tier_rows},
             stored_->layout().cached_bytes(), *stored_,
             device.is_cuda() ? internal::GpuSlots(device, stored_->layout().cached_bytes())
                              : nullptr) {}

SsdTbe::Source::~Source() = default;

void SsdTbe::Source::Prefetch(IdBatch batch) {
  if (depth_ == 0) return;
  // A hint that is never used must not pin its rows for good.
  if (std::ssize(prefetched_) > depth_) prefetched_.pop_front();
  prefetched_.push_back(std::make_unique<CacheLease>(*this, std::move(batch)));
}

std::unique_ptr<Lease> SsdTbe::Source::Acquire(IdBatch batch) {
  std::unique_ptr<CacheLease> lease;
  const auto match = std::ranges::find(prefetched_, batch, &CacheLease::batch);
  if (match == prefetched_.end()) {
    lease = std::make_unique<CacheLease>(*this, std::move(batch));
  } else {
    lease = std::move(*match);
    prefetched_.erase(prefetched_.begin(), match + 1);
  }
  lease->Await();
  return lease;
}

kernels::RowArray SsdTbe::Source::Rows(int64_t table) const {
  const TableLayout& layout = stored_->layout().table(table);
  const int64_t stride = stored_->layout().cached_bytes();
  return RowArrayOf(layout, cache_.num_slots(), cache_.rows(), stride,
                    cache_.rows() + layout.state_offset, stride);
}

std::shared_ptr<const RowSnapshot> SsdTbe::Source::Snapshot() {
  std::shared_ptr<const RowSnapshot> snapshot = snapshot_.lock();
  if (snapshot != nullptr) return snapshot;
  RECPERF_RANGE("tbe/snapshot");
  cache_.Flush();
  snapshot_ = snapshot = std::make_shared<const RowSnapshot>(stored_, stored_->TakeSnapshot());
  return snapshot;
}

SsdTbe::SsdTbe(TbeConfig config, const SsdConfig& ssd) : Tbe(Validated(std::move(config))) {
  Validate(ssd, this->config());
  auto source = std::make_unique<Source>(this->config(), ssd, device());
  source_ = source.get();
  Attach(std::move(source), source_->stored().opened_at_step());
}

void SsdTbe::InitializeAllRows() {
  RECPERF_RANGE("tbe/initialize_all");
  const auto call = Enter();
  if (stats().store_reads > 0 || !source_->stored().store().metadata().empty()) {
    throw InputError(
        "InitializeAllRows would overwrite rows that are in use; call it first, on a new store");
  }
  source_->stored().WriteAllFirstValues();
}

void SsdTbe::Drain() {
  RECPERF_RANGE("tbe/drain");
  const auto call = Enter();
  source_->cache().Drain();
  source_->stored().store().Drain();
}

void SsdTbe::Flush() {
  const auto call = Enter();
  source_->cache().Flush();
}

void SsdTbe::Checkpoint() {
  RECPERF_RANGE("tbe/checkpoint");
  const auto call = Enter();
  Flush();
  source_->stored().Commit(steps());
}

SsdStats SsdTbe::stats() const {
  const internal::CacheStats cache = source_->cache().stats();
  return {.cache_hits = cache.hits,
          .store_reads = cache.misses,
          .store_writes = cache.write_backs,
          .peak_cache_rows = cache.peak_rows,
          .wait_seconds = cache.wait_seconds,
          .host_tier_hits = cache.tier_hits,
          .first_touches = source_->stored().first_touches(),
          .admit_seconds = cache.admit_seconds,
          .read_seconds = cache.load_seconds,
          .write_seconds = cache.save_seconds};
}

StoreStats SsdTbe::store_stats() const { return source_->stored().store().stats(); }

RowFormat SsdTbe::stored_row() const { return source_->stored().store().format(); }

bool SsdTbe::direct_io() const { return source_->stored().store().direct_io(); }

}  // namespace recperf
