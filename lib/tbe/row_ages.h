// When each row of a table that expires was last updated. Needs no libtorch.
//
// It is a log of uses in the order of time, so the rows that expire are always at its front. A
// checkpoint adds the log's new end to the store, as the rows of table 2^31 + 2^30 + t: each use is
// an id and a time of 8 bytes each, and the whole is cut to the store's usual row size.

#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "lib/store/row_store.h"
#include "lib/tbe/checkpoint_text.h"

namespace recperf::internal {

class RowAges {
 public:
  RowAges(int64_t table, int64_t most_steps) : table_(table), most_steps_(most_steps) {}

  // A step is Tick, then Renew for its ids, then TakeExpired. Negative ids are passed over.
  void Tick() { ++now_; }
  void Renew(std::span<const int64_t> ids);
  std::vector<int64_t> TakeExpired();

  // Gives age 0 to the rows that have none.
  void Start(std::span<const int64_t> ids);
  void Forget(std::span<const int64_t> ids);

  // Sets every age to 0.
  void Restart();

  // In steps.
  static constexpr int64_t kNoAge = -1;
  int64_t AgeOf(int64_t id) const;
  // REQUIRES: `age` is from 0 to kOldest.
  void SetAge(int64_t id, int64_t age);
  static constexpr int64_t kOldest = int64_t{1} << 60;
  // Each id with its age, sorted.
  std::vector<std::pair<int64_t, int64_t>> All() const;

  void Load(RowStore& store, const AgeLog& saved);
  // Returns what Load needs after the next commit.
  AgeLog Save(RowStore& store);
  // Erases the log of a table that no longer expires.
  static void Drop(RowStore& store, int64_t table, const AgeLog& saved);

 private:
  // As a use's time: the row was erased.
  static constexpr int64_t kForgotten = INT64_MIN;

  struct Use {
    int64_t id;
    int64_t time;
  };

  // Drops the uses that no longer count, if they are many or the log is out of order.
  void Tidy();

  const int64_t table_;
  const int64_t most_steps_;
  int64_t now_ = 0;  // its own count of steps, which Tbe::set_steps leaves alone
  boost::unordered_flat_map<int64_t, int64_t> last_use_;
  std::deque<Use> uses_;
  int64_t first_use_ = 0;  // the number of uses_.front(), since the log began
  bool in_order_ = true;
  AgeLog saved_{};
};

// By table, for those that expire.
struct TableAges : std::map<int64_t, RowAges> {
  RowAges* Of(int64_t table) {
    const auto found = find(table);
    return found == end() ? nullptr : &found->second;
  }
};

}  // namespace recperf::internal
