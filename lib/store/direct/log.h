// The direct store's rows of one size: their segments, their index, and the threads that write
// them.
//
// Erasing a row writes nothing to a segment. Instead, each later commit has the file "dead", which
// gives for each segment its number, a count of words, and the words of Segment::dead. All are 8
// bytes, little-endian.

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "lib/store/batch_reader.h"
#include "lib/store/direct/block_layout.h"
#include "lib/store/direct/log_reader.h"
#include "lib/store/direct/log_writer.h"
#include "lib/store/direct/reclaimer.h"
#include "lib/store/direct/row_map.h"

namespace recperf::internal {

// Methods that RowStore has too mean the same. Those that change the log need StartWriting.
class Log {
 public:
  // Reads the index from `folder`, which need not exist.
  Log(std::filesystem::path folder, int64_t row_bytes, BatchReader& reader);
  // As one of so many logs, which share the buffer.
  void StartWriting(int64_t buffer_bytes, int64_t logs);

  RowMap& map() { return map_; }
  void AddTo(StoreStats& stats) const;

  std::vector<size_t> Read(std::span<const RowKey> keys, std::span<std::byte* const> rows,
                           const RowMap::Snapshot* snapshot, ReadCounts& counts);
  // REQUIRES: the map has their tables.
  void Write(std::span<const RowKey> keys, std::span<const std::byte* const> rows);
  void Erase(std::span<const RowKey> keys);
  void ListIds(int64_t table, const RowStore::TakeIds& take);

  // The two halves of a commit. The first returns closed segments that hold every row.
  std::vector<SegmentRef> Settle();
  void Save(std::span<const SegmentRef> segments, const std::filesystem::path& folder);

  void Drain(const Interruptible& wait);
  void Compact(const Interruptible& wait);

 private:
  struct Writing {
    Writing(Log& log, int64_t buffer_bytes);

    LogWriter writer;
    Reclaimer reclaimer;
  };

  const std::filesystem::path folder_;
  const bool direct_;
  const BlockLayout layout_;
  RowMap map_;
  const LogReader reader_;
  bool has_erased_ = false;
  std::unique_ptr<Writing> writing_;
};

}  // namespace recperf::internal
