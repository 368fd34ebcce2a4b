// Maps keys to locations in at most 24 bytes a row, also while it grows. Not thread-safe.
//
// A general hash map doubles, and then holds two copies of itself. This one has 16-byte entries in
// 64 tables, each of which grows by a fifth when it is 85% full. They never shrink.

#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lib/core/huge_pages.h"
#include "lib/store/direct/location.h"
#include "lib/store/row_store.h"

namespace recperf::internal {

class RowIndex {
 public:
  static constexpr int64_t kMostTables = (int64_t{1} << (64 - Location::kBits)) - 1;

  // Must come before these keys are put. Throws InputError if there would be too many tables.
  void AddTables(std::span<const RowKey> keys);

  // Sets found[i] to the location of keys[i], or to Location().
  void Find(std::span<const RowKey> keys, std::span<Location> found) const;
  // Gives keys[i] locations[i], and sets that to the one that it had.
  void Exchange(std::span<const RowKey> keys, std::span<Location> locations);
  // Sets before[i] to the location that keys[i] had.
  void Erase(std::span<const RowKey> keys, std::span<Location> before);
  // Gives keys[i] locations[i] if it has none. Otherwise sets locations[i] to Location().
  void PutNew(std::span<const RowKey> keys, std::span<Location> locations);

  bool HasHad(int64_t table) const { return table_codes_.contains(table); }
  // The table's lowest `count` ids above `after`, in order. It looks at every entry.
  std::vector<int64_t> NextIds(int64_t table, int64_t after, size_t count) const;

  int64_t size() const { return size_; }
  // The most memory that it has held at any moment.
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  static constexpr int kShardBits = 6;

  struct Entry {
    int64_t id;
    uint64_t table : 64 - Location::kBits;  // its code; 0 in an empty entry
    uint64_t location : Location::kBits;
  };

  struct Probe {
    int64_t id;
    uint64_t table;  // its code, or 0 for an unknown table
    uint64_t hash;
  };

  struct Shard {
    Entry* entries() const { return reinterpret_cast<Entry*>(memory->data()); }
    int64_t Home(uint64_t hash) const;
    // The key's entry, or the empty one where it belongs. REQUIRES: capacity > 0.
    Entry& Seek(const Probe& probe) const;
    void Remove(Entry& entry);

    std::unique_ptr<HugeBuffer> memory;
    int64_t capacity = 0;
    int64_t size = 0;
  };

  static size_t ShardOf(const Probe& probe) { return probe.hash % (1 << kShardBits); }
  // Calls visit(i, probe) for each key, some time after asking for its cache line.
  template <class Visit>
  void ForEach(std::span<const RowKey> keys, const Visit& visit) const;
  // A new entry has Location().
  Entry& FindOrAdd(const Probe& probe);
  void Grow(Shard& shard);

  boost::unordered_flat_map<int64_t, uint32_t> table_codes_;
  std::array<Shard, 1 << kShardBits> shards_;
  int64_t size_ = 0;
  int64_t bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace recperf::internal
