// The bytes of the direct store's files. A segment, NNNNNNNN.rows, is a run of blocks of one size,
// about 256 KiB. Its last block may be partly filled, and then ends at the next multiple of 4 KiB.
//
//   block   head, then a record for each of its keys
//   head    checksum (8 bytes), number of keys (8), and room for a full block's keys
//   key     id (8), table (4)
//   record  the row, then the low 4 bytes of its checksum
//
// Numbers are little-endian. Of a key's records, the last in the highest segment counts, unless the
// commit lists it as dead (log.h). The keys stand apart from the rows so that opening and
// reclaiming read only the heads. Checksums are seeded with where the bytes belong, so a write that
// was lost or misplaced does not pass.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lib/store/row_store.h"

namespace recperf::internal {

// Which block, of which segment.
struct BlockId {
  int64_t segment;  // its number
  int64_t index;
};

class BlockLayout {
 public:
  explicit BlockLayout(int64_t row_bytes);

  int64_t row_bytes() const { return row_bytes_; }
  int64_t record_bytes() const { return row_bytes_ + int64_t{sizeof(uint32_t)}; }
  int64_t rows() const { return rows_; }  // of a full block
  int64_t head_bytes() const { return head_bytes_; }
  int64_t block_bytes() const { return block_bytes_; }
  // From the start of the block.
  int64_t RecordOffset(int64_t row) const { return head_bytes_ + row * record_bytes(); }

  // Fills the block's rows from `first` on.
  void Put(std::byte* block, BlockId id, int64_t first, std::span<const RowKey> keys,
           std::span<const std::byte* const> values) const;
  // Completes a block of `count` rows. Returns how many of its bytes go to the file.
  int64_t Close(std::byte* block, BlockId id, int64_t count) const;

  // Nothing if the head is cut off or damaged.
  std::optional<std::vector<RowKey>> Keys(std::span<const std::byte> head, BlockId id) const;
  bool IsSound(std::span<const std::byte> record, BlockId id, RowKey key) const;

 private:
  uint64_t HeadChecksum(const std::byte* head, BlockId id) const;

  const int64_t row_bytes_;
  const int64_t rows_;
  const int64_t head_bytes_;
  const int64_t block_bytes_;
};

}  // namespace recperf::internal
