#pragma once

#include <compare>
#include <cstdint>

namespace recperf::internal {

// Where a row is, in 46 bits. Exists only in memory. Locations sort by segment, then by offset.
class Location {
 public:
  static constexpr int kRowBits = 14;  // a block holds fewer rows, however small they are
  static constexpr int kBlockBits = 18;
  static constexpr int kSlotBits = 14;
  static constexpr int kBits = kSlotBits + kBlockBits + kRowBits;

  // Nowhere. So is every other location in slot 0.
  Location() = default;
  explicit constexpr Location(uint64_t bits) : bits_(bits) {}
  constexpr Location(int64_t slot, int64_t block, int64_t row)
      : bits_((slot << kBlockBits | block) << kRowBits | row) {}

  uint64_t bits() const { return bits_; }
  // The place of its segment in the SegmentSet.
  int64_t slot() const { return Field(kBlockBits + kRowBits, kSlotBits); }
  int64_t block() const { return Field(kRowBits, kBlockBits); }
  int64_t row() const { return Field(0, kRowBits); }
  bool exists() const { return slot() != 0; }

  // So many rows further on in the same block.
  Location operator+(uint64_t rows) const { return Location(bits_ + rows); }
  auto operator<=>(const Location&) const = default;

 private:
  int64_t Field(int shift, int width) const {
    return static_cast<int64_t>(bits_ >> shift & ((uint64_t{1} << width) - 1));
  }

  uint64_t bits_ = 0;
};

}  // namespace recperf::internal
