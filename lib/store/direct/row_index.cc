#include "lib/store/direct/row_index.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "lib/core/arithmetic.h"
#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"

namespace recperf::internal {
namespace {

uint64_t Hash(uint64_t table, int64_t id) {
  uint64_t hash = id + table * 0xD6E8FEB86659FD93;
  for (int round = 0; round < 2; ++round) hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

}  // namespace

// Entries thus lie in the order of their hashes, and growing reads and writes memory in sequence.
int64_t RowIndex::Shard::Home(uint64_t hash) const {
  return static_cast<int64_t>(static_cast<__uint128_t>(hash) * capacity >> 64);
}

RowIndex::Entry& RowIndex::Shard::Seek(const Probe& probe) const {
  assert(capacity > 0);
  Entry* const all = entries();
  for (int64_t at = Home(probe.hash);; at = at + 1 == capacity ? 0 : at + 1) {
    if (all[at].table == 0 || (all[at].id == probe.id && all[at].table == probe.table)) {
      return all[at];
    }
  }
}

// Entries that probed past the hole move back into it.
void RowIndex::Shard::Remove(Entry& entry) {
  Entry* const all = entries();
  const auto distance = [this](int64_t from, int64_t to) {
    return to >= from ? to - from : to - from + capacity;
  };
  int64_t hole = &entry - all;
  for (int64_t at = (hole + 1) % capacity; all[at].table != 0; at = (at + 1) % capacity) {
    if (distance(Home(Hash(all[at].table, all[at].id)), at) >= distance(hole, at))
      all[std::exchange(hole, at)] = all[at];
  }
  all[hole] = {};
  --size;
}

void RowIndex::AddTables(std::span<const RowKey> keys) {
  int64_t last = -1;
  for (const RowKey& key : keys) {
    if (std::exchange(last, key.table) == key.table || table_codes_.contains(key.table)) continue;
    if (std::ssize(table_codes_) == kMostTables) {
      throw InputError(StrFormat("a direct store holds at most {} tables", kMostTables));
    }
    table_codes_.emplace(key.table, table_codes_.size() + 1);
  }
}

template <class Visit>
void RowIndex::ForEach(std::span<const RowKey> keys, const Visit& visit) const {
  constexpr size_t kAhead = 16;
  constexpr int64_t kEntriesPerLine = 4;
  std::array<Probe, kAhead> probes{};
  int64_t table = -1;
  uint64_t code = 0;
  for (size_t i = 0; i < keys.size() + kAhead; ++i) {
    Probe& probe = probes[i % kAhead];
    if (i >= kAhead) visit(i - kAhead, probe);
    if (i >= keys.size()) continue;
    if (std::exchange(table, keys[i].table) != keys[i].table) {
      const auto known = table_codes_.find(table);
      code = known == table_codes_.end() ? 0 : known->second;
    }
    probe = {keys[i].id, code, Hash(code, keys[i].id)};
    if (const Shard& shard = shards_[ShardOf(probe)]; shard.capacity > 0) {
      const Entry* home = shard.entries() + shard.Home(probe.hash);
      __builtin_prefetch(home);
      __builtin_prefetch(home + kEntriesPerLine);
    }
  }
}

void RowIndex::Find(std::span<const RowKey> keys, std::span<Location> found) const {
  ForEach(keys, [&](size_t i, const Probe& probe) {
    const Shard& shard = shards_[ShardOf(probe)];
    found[i] = shard.capacity == 0 ? Location() : Location(shard.Seek(probe).location);
  });
}

void RowIndex::Exchange(std::span<const RowKey> keys, std::span<Location> locations) {
  ForEach(keys, [&](size_t i, const Probe& probe) {
    Entry& entry = FindOrAdd(probe);
    entry.location = std::exchange(locations[i], Location(entry.location)).bits();
  });
}

void RowIndex::Erase(std::span<const RowKey> keys, std::span<Location> before) {
  ForEach(keys, [&](size_t i, const Probe& probe) {
    Shard& shard = shards_[ShardOf(probe)];
    Entry* entry = shard.capacity == 0 ? nullptr : &shard.Seek(probe);
    before[i] = entry == nullptr ? Location() : Location(entry->location);
    if (!before[i].exists()) return;
    shard.Remove(*entry);
    --size_;
  });
}

std::vector<int64_t> RowIndex::NextIds(int64_t table, int64_t after, size_t count) const {
  std::vector<int64_t> ids;
  const auto code = table_codes_.find(table);
  if (code == table_codes_.end()) return ids;
  int64_t highest = INT64_MAX;
  for (const Shard& shard : shards_) {
    for (int64_t at = 0; at < shard.capacity; ++at) {
      const Entry& entry = shard.entries()[at];
      if (entry.table != code->second || entry.id <= after || entry.id > highest) continue;
      ids.push_back(entry.id);
      if (ids.size() < 2 * count) continue;
      std::ranges::nth_element(ids, ids.begin() + static_cast<ptrdiff_t>(count) - 1);
      ids.resize(count);
      highest = ids.back();
    }
  }
  std::ranges::sort(ids);
  ids.resize(std::min(ids.size(), count));
  return ids;
}

void RowIndex::PutNew(std::span<const RowKey> keys, std::span<Location> locations) {
  ForEach(keys, [&](size_t i, const Probe& probe) {
    Entry& entry = FindOrAdd(probe);
    if (entry.location == 0) {
      entry.location = locations[i].bits();
    } else {
      locations[i] = Location();
    }
  });
}

RowIndex::Entry& RowIndex::FindOrAdd(const Probe& probe) {
  Shard& shard = shards_[ShardOf(probe)];
  if (shard.size * 100 >= shard.capacity * 85) Grow(shard);
  Entry& entry = shard.Seek(probe);
  if (entry.table == 0) {
    entry = {probe.id, probe.table, 0};
    ++shard.size;
    ++size_;
  }
  return entry;
}

void RowIndex::Grow(Shard& shard) {
  constexpr int64_t kEntryBytes = sizeof(Entry);
  static_assert(kEntryBytes == 16);
  const int64_t old_bytes = shard.capacity * kEntryBytes;
  const int64_t bytes = RoundUp(old_bytes + old_bytes / 5 + 1, kPageBytes);
  // Mapped, so that the system gets the old table back at once.
  Shard grown{std::make_unique<HugeBuffer>(bytes), bytes / kEntryBytes, shard.size};
  for (int64_t at = 0; at < shard.capacity; ++at) {
    const Entry& entry = shard.entries()[at];
    if (entry.table != 0) grown.Seek({entry.id, entry.table, Hash(entry.table, entry.id)}) = entry;
  }
  shard = std::move(grown);
  peak_bytes_ = std::max(peak_bytes_, bytes_ + bytes);
  bytes_ += bytes - old_bytes;
}

}  // namespace recperf::internal
