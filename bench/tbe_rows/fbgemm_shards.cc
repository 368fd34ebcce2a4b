#include "bench/tbe_rows/fbgemm_shards.h"

#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "bench/harness/trial.h"
#include "bench/tbe_rows/ssd_plan.h"
#include "lib/support/scratch_folder.h"

namespace recperf::bench {
namespace {

constexpr int64_t kMostTrialBytes = 64 << 20;
constexpr int64_t kBatchRows = 4096;
constexpr int64_t kLeastRowsOfShard = 512;
// RocksDB keeps every table file open, and stops writes when a shard has this many.
constexpr int64_t kFilesOfShard = 64;

int64_t RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, 1 << 20));
}

class TrialStore {
 public:
  TrialStore(const std::filesystem::path& ssd_dir, int64_t rows, int64_t row_bytes, int64_t shards)
      : shards_(shards),
        rows_(std::clamp<int64_t>(kMostTrialBytes / row_bytes, 1, rows)),
        scratch_(ssd_dir),
        random_(shards),
        keys_(std::min(kBatchRows, rows_)),
        buffer_(keys_.size() * row_bytes) {
    std::ranges::generate(buffer_, [this] { return static_cast<std::byte>(random_()); });
    for (size_t i = 0; i < keys_.size(); ++i) places_.push_back(&buffer_[i * row_bytes]);
    // The write buffers are those of the real store, or many shards would get tiny ones.
    store_ = OpenStore(FbgemmStore(scratch_.path(), rows * row_bytes, shards), {row_bytes, 0});
    for (int64_t next = 0; next < rows_;) {
      for (RowKey& key : keys_) key = {0, next++ % rows_};
      Write();
    }
    store_->Compact();
  }

  int64_t shards() const { return shards_; }

  void Run(StoreUse use) {
    if (use != StoreUse::kWrites) {
      Draw();
      store_->Read(keys_, places_);
    }
    if (use == StoreUse::kReads) return;
    // Alone, writes go on for long enough to include flushes.
    const int64_t rows = use == StoreUse::kWrites ? rows_ / 2 : 0;
    for (int64_t written = 0; written <= rows; written += std::ssize(keys_)) {
      Draw();
      Write();
    }
    store_->Drain();
  }

 private:
  void Draw() {
    for (RowKey& key : keys_) key = {0, static_cast<int64_t>(random_() % rows_)};
  }

  void Write() {
    store_->Write(keys_, std::vector<const std::byte*>(places_.begin(), places_.end()));
  }

  const int64_t shards_;
  const int64_t rows_;
  const ScratchFolder scratch_;
  std::mt19937_64 random_;
  std::vector<RowKey> keys_;
  std::vector<std::byte> buffer_;
  std::vector<std::byte*> places_;
  std::unique_ptr<RowStore> store_;
};

// Each count meets the best one so far, so that only two stores are open at a time.
int64_t Trial(const std::filesystem::path& ssd_dir, int64_t rows, int64_t row_bytes, StoreUse use) {
  const int64_t most = std::min(rows / kLeastRowsOfShard, RaiseOpenFileLimit() / kFilesOfShard);
  std::vector<int64_t> counts = use == StoreUse::kWrites
                                    ? std::vector<int64_t>{2, 4, 16, 32}
                                    : std::vector<int64_t>{16, 32, 64, 128, 256};
  std::erase_if(counts, [most](int64_t shards) { return shards > most; });
  if (counts.empty()) return kFbgemmShards;
  auto best = std::make_unique<TrialStore>(ssd_dir, rows, row_bytes, kFbgemmShards);
  for (const int64_t shards : counts) {
    auto other = std::make_unique<TrialStore>(ssd_dir, rows, row_bytes, shards);
    const auto run = [&](size_t way) { (way == 0 ? best : other)->Run(use); };
    if (FastestWay(2, run) == 1) best = std::move(other);
  }
  return best->shards();
}

}  // namespace

int64_t BestFbgemmShards(const std::filesystem::path& ssd_dir, int64_t rows, int64_t row_bytes,
                         StoreUse use) {
  static std::map<std::tuple<StoreUse, int, int>, int64_t> known;
  const std::tuple size{use, std::bit_width<uint64_t>(rows), std::bit_width<uint64_t>(row_bytes)};
  if (!known.contains(size)) known[size] = Trial(ssd_dir, rows, row_bytes, use);
  return known[size];
}

}  // namespace recperf::bench
