// The benchmarks under test: what is known of each, and which the next pair should measure.

#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/gate/ab/evidence.h"
#include "tools/gate/ab/options.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::lockstep {

// Why one side gave no time for a benchmark.
struct Trouble {
  enum class Kind {
    kAbsent,
    kSkipped,
    kFailed,     // It said so itself.
    kDied,       // It crashed, hung or spoke nonsense.
    kOutOfTime,  // Not its fault: the time allowed ran out.
  };
  Kind kind = Kind::kDied;
  std::string text;
};
using Troubles = std::array<std::optional<Trouble>, 2>;

// Nanoseconds for one iteration, by range.
using SelfTimes = std::map<std::string, double>;

struct Explanation {
  std::vector<SelfTimes> growths;  // One for each pair that has recorded its ranges.
  std::vector<verdict::Cause> causes;
  std::string remark;  // Why there are none.
};

struct Entry {
  std::array<std::string, 2> names;
  int occurrence = 0;
  bool accepted = false;
  bool phantom = false;            // Listed, but never run: a log line in the listing.
  std::vector<Evidence> evidence;  // Of our side, then of the baseline's if that is judged.
  std::array<Explanation, 2> explanations;  // Likewise.
  std::array<verdict::CounterValues, 2> counters;
  std::optional<verdict::Verdict> settled;  // Set when timing is not what decides.
  std::string note;
  double spent_seconds = 0;
  double visit_seconds = 0;  // What one more pair is expected to cost; 0 before the first.

  bool Open() const;
  int64_t Pairs() const;
  // Settles the benchmark, unless time merely ran out. REQUIRES: at least one side has trouble.
  void Record(const Troubles& troubles);
  void Charge(double seconds);
};

class Ledger {
 public:
  // Matches the benchmarks that the sides list. Throws InputError if the filter keeps none.
  Ledger(const std::array<std::vector<std::string>, 2>& listed, const Options& options);

  bool HasCommonRows() const { return common_rows_; }

  // The benchmarks for the next pair; none when all are decided. Benchmarks get about equal time,
  // so a dear benchmark waits for the cheap ones, and is left out if it cannot get an interval in
  // time.
  std::vector<Entry*> NextRows(double seconds_left);

  // Puts off `entry`, whose first set-up was cut short after `seconds`, and its untried siblings.
  void Postpone(Entry* entry, double seconds);

  // Settles the benchmarks that only one side lists, without running them.
  void SettleAbsent();

  // A side of a benchmark whose time has regressed, and that the user has not accepted.
  struct Slowdown {
    Entry* entry;
    bool baseline;
    double ns;
  };
  std::vector<Slowdown> Slowdowns();

  std::vector<verdict::RowVerdict> Verdicts() const;

 private:
  std::vector<Entry> entries_;
  bool judge_baselines_;
  bool common_rows_ = false;
};

// The last part of a benchmark's name when baselines are judged too.
std::string SideSuffix(const std::string& name, bool baseline);

}  // namespace recperf::lockstep
