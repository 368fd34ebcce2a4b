#include "lib/store/direct/block_layout.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "lib/core/arithmetic.h"
#include "lib/core/checksum.h"
#include "lib/core/file.h"

namespace recperf::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kCountOffset = 8;
constexpr int64_t kKeysOffset = 16;
constexpr int64_t kKeyBytes = 12;
constexpr uint64_t kOddFactor = 0x9E3779B97F4A7C15;

template <class Number>
Number Load(const std::byte* from) {
  Number number;
  std::memcpy(&number, from, sizeof number);
  return number;
}

template <class Number>
void Save(std::byte* to, Number number) {
  std::memcpy(to, &number, sizeof number);
}

uint64_t Seed(BlockId id) { return id.segment * kOddFactor + id.index; }

}  // namespace

BlockLayout::BlockLayout(int64_t row_bytes)
    : row_bytes_(row_bytes),
      rows_(std::max<int64_t>((kBlockBytes - kKeysOffset) / (kKeyBytes + record_bytes()), 1)),
      head_bytes_(kKeysOffset + rows_ * kKeyBytes),
      block_bytes_(RoundUp(RecordOffset(rows_), kPageBytes)) {}

uint32_t BlockLayout::RowChecksum(const std::byte* value, BlockId id, RowKey key) const {
  const uint64_t seed = (Seed(id) * kOddFactor + key.table) * kOddFactor + key.id;
  return static_cast<uint32_t>(Checksum({value, static_cast<size_t>(row_bytes_)}, seed));
}

uint64_t BlockLayout::HeadChecksum(const std::byte* head, BlockId id) const {
  return Checksum({head + kCountOffset, head + head_bytes_}, Seed(id));
}

void BlockLayout::Put(std::byte* block, BlockId id, int64_t row, RowKey key,
                      const std::byte* value) const {
  std::byte* place = block + kKeysOffset + row * kKeyBytes;
  Save(place, key.id);
  Save(place + sizeof key.id, static_cast<uint32_t>(key.table));
  std::byte* record = block + RecordOffset(row);
  std::memcpy(record, value, row_bytes_);
  Save(record + row_bytes_, RowChecksum(value, id, key));
}

int64_t BlockLayout::Close(std::byte* block, BlockId id, int64_t count) const {
  const int64_t bytes = RoundUp(RecordOffset(count), kPageBytes);
  std::fill(block + kKeysOffset + count * kKeyBytes, block + head_bytes_, std::byte{0});
  std::fill(block + RecordOffset(count), block + bytes, std::byte{0});
  Save(block + kCountOffset, count);
  Save(block, HeadChecksum(block, id));
  return bytes;
}

std::optional<std::vector<RowKey>> BlockLayout::Keys(std::span<const std::byte> head,
                                                     BlockId id) const {
  if (std::ssize(head) != head_bytes_) return std::nullopt;
  const auto count = Load<int64_t>(&head[kCountOffset]);
  if (Load<uint64_t>(head.data()) != HeadChecksum(head.data(), id) || count < 1 || count > rows_) {
    return std::nullopt;
  }
  std::vector<RowKey> keys(count);
  for (int64_t row = 0; row < count; ++row) {
    const std::byte* place = &head[kKeysOffset + row * kKeyBytes];
    keys[row] = {.table = Load<uint32_t>(place + sizeof(int64_t)), .id = Load<int64_t>(place)};
  }
  return keys;
}

bool BlockLayout::IsSound(std::span<const std::byte> record, BlockId id, RowKey key) const {
  return std::ssize(record) == record_bytes() &&
         Load<uint32_t>(&record[row_bytes_]) == RowChecksum(record.data(), id, key);
}

}  // namespace recperf::internal
