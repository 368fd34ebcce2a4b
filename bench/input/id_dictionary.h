// Numbers the distinct ids of one column 0, 1, 2... in order of first appearance. Not thread-safe.

#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace recperf::bench {

class IdDictionary {
 public:
  static constexpr int64_t kNoId = -1;

  enum class Role {
    kIds,
    kKeys,  // names of bags, which may be fractions or look like lists
  };

  IdDictionary(std::string column, Role role) : column_(std::move(column)), role_(role) {}

  // The cell's number, or kNoId if it is empty or marks a missing value. Throws InputError.
  int64_t Number(std::string_view cell, int64_t line);

  // Takes a number that no cell has.
  int64_t NewNumber() { return size_++; }

  int64_t size() const { return size_; }

  // By number: an integer itself, or a hash of a text.
  std::vector<int64_t> Values() const;

  // Reports cells that may not have meant what they were taken for.
  void AddNotes(std::vector<std::string>& notes) const;

 private:
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  // Counts cells of one kind and remembers the first.
  struct Tally {
    void Add(std::string_view cell, int64_t line);

    int64_t count = 0;
    std::string first;
  };

  int64_t NumberText(std::string_view cell, int64_t line);

  std::string column_;
  Role role_;
  int64_t size_ = 0;
  boost::unordered_flat_map<uint64_t, int64_t> integers_[2];  // Positive, then negative.
  boost::unordered_flat_map<std::string, int64_t, TextHash, std::equal_to<>> texts_;
  boost::unordered_flat_set<std::string> folded_;
  int64_t integer_cells_ = 0;
  uint64_t integer_widths_ = 0;  // A bit for each length of cell.
  Tally missing_;
  Tally text_;
  Tally lists_;
  Tally near_twins_;
  Tally zero_padded_;
};

}  // namespace recperf::bench
