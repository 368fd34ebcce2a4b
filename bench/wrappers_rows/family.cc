// The list of wrappers benchmarks.

#include "bench/harness/family.h"

#include <algorithm>
#include <cstdlib>

#include "bench/wrappers_rows/cases.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// Of the lists in cases.h, the first four ops are the headline ones.
constexpr size_t kHeadlineOps = 4;

std::filesystem::path DefaultFolder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != '\0') {
    return std::filesystem::path(cache) / "recperf";
  }
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') return std::filesystem::temp_directory_path();
  return std::filesystem::path(home) / ".cache" / "recperf";
}

class WrappersFamily : public Family {
 public:
  void AddFlags(Flags& flags) override {
    flags.Add("--keys", &keys_, "wrappers: time your own KeyedTensor, with this many keys")
        .InRange(1, 1e5);
    flags.Add("--key-width", &key_width_, "wrappers: the columns of each key").InRange(1, 1e6);
    flags.Add("--key-batch", &key_batch_, "wrappers: its rows").InRange(1, 1e7);
    flags.Add("--local-shards", &shards_.shards, "wrappers: time this many shards of your own")
        .InRange(0, 1e5);
    flags.Add("--shard-rows", &shards_.rows, "wrappers: the rows of each").InRange(1, 1e8);
    flags.Add("--shard-cols", &shards_.cols, "wrappers: the columns of each").InRange(1, 1e5);
    flags.Add("--checkpoint-mib", &checkpoint_mib_, "wrappers: time a checkpoint of this size")
        .InRange(1, 16384);
    flags.Add("--checkpoint-dir", &folder_,
              "wrappers: where checkpoint benchmarks write; by default your cache folder");
  }

  void AddRows(const Options& options, RowList& rows) override {
    rows_ = &rows;
    seed_ = options.seed;
    if (folder_.empty()) folder_ = DefaultFolder();
    if (AddCustomRows()) return;
    for (size_t i = 0; i < (options.full ? KeyedOps().size() : kHeadlineOps); ++i) {
      AddKeyed(KeyedOps()[i], "", {});
    }
    options.full ? AddKeyedSweeps() : AddKeyed("add", "/keys:1000", WithKeys(1000));
    AddRegroup("planned", RegroupMode::kPlanned, 200, 16, 512);
    if (options.full) AddRegroupSweeps();
    AddShardRows(options.full);
    for (const int64_t shards : options.full ? Counts{1, 64, 512} : Counts{64}) {
      Add(StrFormat("sharded/empty_view/shards:{}", shards), [=] { return EmptyViewRow(shards); });
    }
    for (const int64_t mib : options.full ? Counts{16, 512} : Counts{16}) {
      AddCheckpoint(mib, options.full);
    }
  }

 private:
  using Counts = std::vector<int64_t>;

  static constexpr int64_t kNotGiven = -1;
  static constexpr int64_t kDefaultWidth = 16;
  static constexpr int64_t kDefaultBatch = 512;

  // The smallest tensor that gives each key a column, so that the overhead shows most.
  static KeyedCase WithKeys(int64_t keys) {
    return {.cols = std::max<int64_t>(keys, 8), .keys = keys};
  }

  void Add(const std::string& name, std::function<std::unique_ptr<Row>()> set_up) {
    rows_->push_back({"wrappers/" + name, std::move(set_up)});
  }

  void AddKeyed(const std::string& op, const std::string& params, const KeyedCase& spec) {
    Add("keyed/" + op + params, [=] { return KeyedRow(op, spec); });
  }

  void AddShards(const std::string& op, const std::string& params, const ShardsCase& spec) {
    Add(StrFormat("shards/{}/shards:{}{}", op, spec.shards, params),
        [=] { return ShardsRow(op, spec); });
  }

  void AddRegroup(const char* name, RegroupMode mode, int64_t keys, int64_t width, int64_t batch) {
    Add(StrFormat("regroup/{}/keys:{}/width:{}/batch:{}", name, keys, width, batch),
        [=, seed = seed_] { return RegroupRow(mode, {batch, keys * width, keys}, seed); });
  }

  void AddCheckpoint(int64_t mib, bool all) {
    const CheckpointCase spec{mib, folder_};
    Add(StrFormat("checkpoint/stage/mib:{}", mib), [=] { return StageRow(spec); });
    Add(StrFormat("checkpoint/save/mib:{}", mib), [=] { return SaveRow(spec); });
    Add(StrFormat("checkpoint/load/plan:row_wise/mib:{}", mib),
        [=] { return LoadRow(spec, false); });
    if (!all) return;
    Add(StrFormat("checkpoint/load/plan:column_wise/mib:{}", mib),
        [=] { return LoadRow(spec, true); });
  }

  void AddKeyedSweeps() {
    for (const std::string& op : KeyedOps()) {
      for (const int64_t keys : {1, 10, 100, 1000}) {
        AddKeyed(op, StrFormat("/keys:{}", keys), WithKeys(keys));
      }
      for (const int64_t rows : {128, 4096, 131072}) {
        AddKeyed(op, StrFormat("/elements:{}", rows * 8), {.rows = rows});
      }
    }
  }

  void AddRegroupSweeps() {
    AddRegroup("unplanned", RegroupMode::kUnplanned, 200, 16, 512);
    AddRegroup("with_backward", RegroupMode::kWithBackward, 200, 16, 512);
    for (const int64_t keys : {2, 20, 1000})
      AddRegroup("planned", RegroupMode::kPlanned, keys, 16, 512);
    for (const int64_t width : {4, 128})
      AddRegroup("planned", RegroupMode::kPlanned, 200, width, 512);
    for (const int64_t batch : {1, 32, 4096})
      AddRegroup("planned", RegroupMode::kPlanned, 200, 16, batch);
  }

  void AddShardRows(bool full) {
    for (size_t i = 0; i < (full ? ShardOps().size() : kHeadlineOps); ++i) {
      for (const int64_t shards : full ? Counts{0, 1, 8, 64, 512} : Counts{1, 8, 64}) {
        AddShards(ShardOps()[i], "", {.shards = shards});
      }
      for (const int64_t rows : full ? Counts{128, 4096, 131072} : Counts{}) {
        AddShards(ShardOps()[i], StrFormat("/elements:{}", rows * 8), {.shards = 8, .rows = rows});
      }
    }
  }

  // With any of the user's own shapes, only those are timed.
  bool AddCustomRows() {
    constexpr int64_t kMostElements = int64_t{1} << 30;
    const ShardsCase usual;
    if (keys_ == kNotGiven && (key_width_ != kDefaultWidth || key_batch_ != kDefaultBatch)) {
      throw InputError("--key-width and --key-batch need --keys");
    }
    if (shards_.shards == kNotGiven && (shards_.rows != usual.rows || shards_.cols != usual.cols)) {
      throw InputError("--shard-rows and --shard-cols need --local-shards");
    }
    if (std::max(keys_ * key_width_ * key_batch_, shards_.shards * shards_.rows * shards_.cols) >
        kMostElements) {
      throw InputError(StrFormat("a wrapper may have at most {} elements", kMostElements));
    }
    if (keys_ != kNotGiven) {
      for (const std::string& op : KeyedOps()) {
        AddKeyed(op, StrFormat("/keys:{}/width:{}/batch:{}", keys_, key_width_, key_batch_),
                 {key_batch_, keys_ * key_width_, keys_});
      }
      AddRegroup("planned", RegroupMode::kPlanned, keys_, key_width_, key_batch_);
      AddRegroup("with_backward", RegroupMode::kWithBackward, keys_, key_width_, key_batch_);
    }
    for (size_t i = 0; shards_.shards != kNotGiven && i < ShardOps().size(); ++i) {
      AddShards(ShardOps()[i], StrFormat("/rows:{}/cols:{}", shards_.rows, shards_.cols), shards_);
    }
    if (checkpoint_mib_ != kNotGiven) AddCheckpoint(checkpoint_mib_, /*all=*/true);
    return keys_ != kNotGiven || shards_.shards != kNotGiven || checkpoint_mib_ != kNotGiven;
  }

  int64_t keys_ = kNotGiven;
  int64_t key_width_ = kDefaultWidth;
  int64_t key_batch_ = kDefaultBatch;
  ShardsCase shards_{.shards = kNotGiven};
  int64_t checkpoint_mib_ = kNotGiven;
  std::filesystem::path folder_;
  RowList* rows_ = nullptr;
  uint64_t seed_ = 0;
};

const RegisterFamily<WrappersFamily> kRegistered(3);

}  // namespace
}  // namespace recperf::bench
