// Where in one array each slot's row lies, when tables have rows of different sizes.
//
// A new row takes a free place of its size, or else goes to the end. If the mix of sizes changes,
// free places pile up, and the rows are packed together again. So the array exceeds its rows by at
// most one part in kRowsPerWaste. With one size, slot s simply is row s.

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "lib/cache/huge_vector.h"

namespace recperf::internal {

// In bytes.
struct Place {
  int64_t offset = 0;
  int64_t bytes = 0;
};

// In rising order. No row moves up, so they can be copied in that order.
struct Shifts {
  std::vector<Place> from;
  std::vector<Place> to;
};

class SlotPlaces {
 public:
  static constexpr int64_t kRowsPerWaste = 12;

  struct NewRow {
    int32_t slot;
    int64_t bytes;
  };

  // `sizes` has every size that a row can have.
  explicit SlotPlaces(std::span<const int64_t> sizes);

  bool one_size() const { return one_size_; }
  // All offsets are multiples of it.
  int64_t unit() const { return unit_; }
  // Of the last place. REQUIRES: there are several sizes.
  int64_t end() const { return end_; }
  // The most that end() becomes while the rows take no more than this.
  int64_t RoomFor(int64_t bytes) const { return one_size_ ? bytes : bytes + bytes / kRowsPerWaste; }

  Place operator[](int64_t slot) const {
    return one_size_ ? Place{slot * unit_, unit_} : places_[slot];
  }
  void Append(std::span<const int32_t> slots, std::vector<Place>& places) const;

  // Frees some places, then gives the new rows theirs. Returns how the other rows must move.
  // REQUIRES: there are several sizes.
  Shifts Change(std::span<const int32_t> freed, std::span<const NewRow> added);

 private:
  Shifts Pack(std::span<const NewRow> added);

  int64_t unit_ = 0;
  bool one_size_;
  int64_t end_ = 0;
  int64_t used_ = 0;
  HugeVector<Place> places_;                      // no bytes for a free slot
  std::map<int64_t, std::vector<int64_t>> free_;  // offsets, by size
};

}  // namespace recperf::internal
