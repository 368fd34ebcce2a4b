#include "lib/store/direct/block_layout.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/cpu/checksums.h"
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

uint64_t Seed(BlockId id, RowKey key) {
  return (Seed(id) * kOddFactor + key.table) * kOddFactor + key.id;
}

}  // namespace

BlockLayout::BlockLayout(int64_t row_bytes)
    : row_bytes_(row_bytes),
      rows_(std::max<int64_t>((kBlockBytes - kKeysOffset) / (kKeyBytes + record_bytes()), 1)),
      head_bytes_(kKeysOffset + rows_ * kKeyBytes),
      block_bytes_(RoundUp(RecordOffset(rows_), kPageBytes)) {}

uint64_t BlockLayout::HeadChecksum(const std::byte* head, BlockId id) const {
  return Checksum({head + kCountOffset, head + head_bytes_}, Seed(id));
}

void BlockLayout::Put(std::byte* block, BlockId id, int64_t first, std::span<const RowKey> keys,
                      std::span<const std::byte* const> values) const {
  constexpr size_t kRowsAtOnce = 8;
  std::byte* place = block + kKeysOffset + first * kKeyBytes;
  std::byte* record = block + RecordOffset(first);
  for (size_t done = 0; done < keys.size(); done += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, keys.size() - done);
    std::array<uint64_t, kRowsAtOnce> checksums;
    for (size_t i = 0; i < count; ++i) checksums[i] = Seed(id, keys[done + i]);
    kernels::cpu::Checksums(values.subspan(done, count), row_bytes_,
                            std::span(checksums).first(count));
    for (size_t i = 0; i < count; ++i, place += kKeyBytes, record += record_bytes()) {
      const RowKey key = keys[done + i];
      Save(place, key.id);
      Save(place + sizeof key.id, static_cast<uint32_t>(key.table));
      std::memcpy(record, values[done + i], row_bytes_);
      Save(record + row_bytes_, static_cast<uint32_t>(checksums[i]));
    }
  }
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
  if (std::ssize(record) != record_bytes()) return false;
  const std::byte* row = record.data();
  uint64_t checksum = Seed(id, key);
  kernels::cpu::Checksums({&row, 1}, row_bytes_, {&checksum, 1});
  return Load<uint32_t>(row + row_bytes_) == static_cast<uint32_t>(checksum);
}

}  // namespace recperf::internal
