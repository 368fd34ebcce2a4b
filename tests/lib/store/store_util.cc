#include "tests/lib/store/store_util.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "lib/core/text.h"

namespace recperf::test {
namespace {

constexpr std::byte kUntouched{0xA5};

void Fill(std::span<std::byte> row, uint64_t value) {
  for (size_t at = 0; at < row.size(); at += sizeof value) {
    std::memcpy(&row[at], &value, std::min(sizeof value, row.size() - at));
    value = value * 6364136223846793005 + 1;
  }
}

}  // namespace

void Put(RowStore& store, const Batch& batch) {
  std::vector<std::vector<std::byte>> bytes;
  std::vector<RowKey> keys;
  std::vector<const std::byte*> rows;
  for (const auto& [key, value] : batch) {
    Fill(bytes.emplace_back(store.row_bytes(key.table)), value);
    rows.push_back(bytes.back().data());
    keys.push_back(key);
  }
  store.Write(keys, rows);
}

Values Get(RowStore& store, const std::vector<RowKey>& keys, const RowStore::Snapshot* snapshot) {
  std::vector<std::vector<std::byte>> bytes(keys.size());
  std::vector<std::byte*> rows(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    bytes[i].assign(store.row_bytes(keys[i].table), kUntouched);
    rows[i] = bytes[i].data();
  }
  const std::vector<size_t> absent = store.Read(keys, rows, snapshot);
  Values found;
  std::vector<std::byte> expected;
  for (size_t i = 0; i < keys.size(); ++i) {
    expected.assign(bytes[i].size(), kUntouched);
    if (!std::ranges::binary_search(absent, i)) {
      std::memcpy(&found[keys[i]], rows[i], sizeof(int64_t));
      Fill(expected, found[keys[i]]);
    }
    if (std::memcmp(rows[i], expected.data(), expected.size()) != 0) {
      throw std::logic_error(StrFormat("table {}, id {} is garbled", keys[i].table, keys[i].id));
    }
  }
  return found;
}

std::vector<RowKey> ListedKeys(RowStore& store, int64_t tables) {
  std::vector<RowKey> keys;
  for (int64_t table = 0; table < tables; ++table) {
    store.ListIds(table, [&](std::span<const int64_t> ids) {
      for (const int64_t id : ids) keys.push_back({table, id});
    });
  }
  return keys;
}

std::vector<RowKey> SomeKeys(int64_t count) {
  std::vector<RowKey> keys(count);
  for (int64_t i = 0; i < count; ++i) keys[i] = {i % 3, i / 3 * 1'000'003};
  return keys;
}

Batch RandomBatch(const std::vector<RowKey>& keys, size_t count, std::mt19937_64& random,
                  Values& model) {
  Batch batch(count);
  for (auto& [key, value] : batch) {
    key = keys[random() % keys.size()];
    model[key] = value = static_cast<int64_t>(random());
  }
  return batch;
}

Batch AllSetTo(const std::vector<RowKey>& keys, int64_t value) {
  Batch batch;
  for (const RowKey& key : keys) batch.emplace_back(key, value);
  return batch;
}

StoreOptions Variant::Options(const std::filesystem::path& directory) const {
  return {.directory = directory,
          .tuning = tuning,
          .shards = 2,
          .io_threads = 3,
          .write_buffer_bytes = 1 << 19,
          .kind = kind,
          .allow_direct_io = allow_direct_io,
          .allow_io_uring = allow_io_uring};
}

std::vector<Variant> BothKinds() {
  return {{"RocksDb", StoreKind::kRocksDb}, {"Direct", StoreKind::kDirect}};
}

std::vector<Variant> AllVariants() {
  std::vector<Variant> variants{{"RocksDbAsFbgemm", StoreKind::kRocksDb, RocksDbTuning::kFbgemm}};
  for (const Variant& usual : BothKinds()) {
    variants.push_back(usual);
    variants.push_back({.name = usual.name + "OnThreadsAndPageCache",
                        .kind = usual.kind,
                        .allow_io_uring = false,
                        .allow_direct_io = false});
  }
  return variants;
}

}  // namespace recperf::test
