// Reads the direct store's segments, and checks all that it reads. Thread-safe.

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <vector>

#include "lib/store/batch_reader.h"
#include "lib/store/direct/block_layout.h"
#include "lib/store/direct/row_map.h"

namespace recperf::internal {

// Segment::dead, by the number of the segment.
using DeadRows = std::map<int64_t, std::vector<uint64_t>>;

class LogReader {
 public:
  LogReader(const BlockLayout& layout, BatchReader& reader) : layout_(layout), reader_(reader) {}

  // Opens the segments in `folder`, and enters their rows in `map`.
  void Replay(const std::filesystem::path& folder, DeadRows dead, RowMap& map) const;

  // The keys of blocks [begin, end), block by block.
  std::vector<std::vector<RowKey>> ReadKeys(const Segment& segment, int64_t begin,
                                            int64_t end) const;

  // Copies the row of keys[i] to rows[i], for each found[i] that exists.
  // REQUIRES: those rows are in their files, and `pins` has their segments.
  void ReadRows(std::span<const RowKey> keys, std::span<const Location> found, const Pins& pins,
                std::span<std::byte* const> rows, ReadCounts* counts) const;

 private:
  const BlockLayout& layout_;
  BatchReader& reader_;
};

}  // namespace recperf::internal
