// How a row's key is written in RocksDB, and which shard has it. Both are part of the format.

#pragma once

#include <endian.h>
#include <rocksdb/slice.h>

#include <array>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "lib/store/row_store.h"

namespace recperf::internal {

// The table in 4 bytes and the id in 8, big-endian, so byte order is key order.
inline constexpr size_t kKeyBytes = 12;

class KeyBytes {
 public:
  explicit KeyBytes(RowKey key) {
    const uint32_t table = htobe32(static_cast<uint32_t>(key.table));
    const uint64_t id = htobe64(key.id);
    std::memcpy(bytes_.data(), &table, sizeof table);
    std::memcpy(bytes_.data() + sizeof table, &id, sizeof id);
  }

  rocksdb::Slice slice() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::array<char, kKeyBytes> bytes_;
};

inline RowKey Decode(const rocksdb::Slice& key) {
  uint32_t table = 0;
  uint64_t id = 0;
  std::memcpy(&table, key.data(), sizeof table);
  std::memcpy(&id, key.data() + sizeof table, sizeof id);
  return {be32toh(table), static_cast<int64_t>(be64toh(id))};
}

inline size_t ShardOf(RowKey key, size_t shards) {
  const uint64_t hash = (static_cast<uint64_t>(key.id) + (static_cast<uint64_t>(key.table) << 32)) *
                        0x9E3779B97F4A7C15;
  return ((hash >> 32) * shards) >> 32;
}

// By their member `key`. Equal keys end up in any order.
template <class Entry>
void SortByKey(std::vector<Entry>& entries) {
  const auto number = [](const Entry& entry) {
    return static_cast<__uint128_t>(entry.key.table) << 64 | static_cast<uint64_t>(entry.key.id);
  };
  boost::sort::pdqsort_branchless(
      entries.begin(), entries.end(),
      [&](const Entry& a, const Entry& b) { return number(a) < number(b); });
}

}  // namespace recperf::internal
