// The outcome of comparing two sides, as `compare` and `ab` both produce it.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/support/statistics.h"

namespace recperf::verdict {

// From most to least urgent.
enum class Verdict {
  kFailed,          // Fails in NEW and did not in BASE.
  kMissing,         // Measured in BASE; absent or skipped in NEW.
  kRegression,      // Slower, or an exact counter is worse or lost.
  kInconclusive,    // May be slower.
  kNotComparable,   // The sides' conditions differ.
  kAccepted,        // Worse, and the user said so beforehand.
  kImprovement,     // Faster, or an exact counter is better.
  kPossiblyFaster,  // Faster by more than the threshold, but not significantly.
  kAdded,           // Only in NEW.
  kNotMeasured,     // Nothing to judge, and nothing got worse.
  kUnchanged,
};

enum class Metric { kTime, kSpeedup, kCountersOnly };

// An exact counter that differs.
struct CounterChange {
  std::string name;
  std::optional<double> base;
  std::optional<double> next;
  bool worse = false;
};

// A range whose self time grew, in one iteration.
struct Cause {
  std::string range;
  double change_ns = 0;
  std::optional<stats::Interval> interval;
};

// A stage_NAME_seconds counter that differs by more than the threshold.
struct StageChange {
  std::string name;
  double base_ns = 0;
  double next_ns = 0;
};

struct RowVerdict {
  std::string name;    // NEW's, after renames.
  int occurrence = 0;  // As in results::Row.
  Verdict verdict = Verdict::kUnchanged;
  std::string note;

  // The metric on each side: nanoseconds, or the speedup.
  std::optional<double> base;
  std::optional<double> next;
  std::optional<double> change;             // next ÷ base - 1.
  std::optional<stats::Interval> interval;  // Of the change.
  std::optional<double> p;                  // Adjusted for the number of benchmarks.
  std::optional<double> cpu_change;         // Shown, never judged.
  std::optional<double> spread;             // Deviation of the log ratio between process pairs.
  int64_t base_count = 0;                   // Units of evidence: repetitions, processes or pairs.
  int64_t next_count = 0;
  std::vector<CounterChange> counters;
  // The least slowdown that such evidence tells from none 9 times in 10, whatever the threshold.
  std::optional<double> detectable;
  std::vector<Cause> causes;  // The largest first.
  std::vector<StageChange> stages;

  // By its time. A worse counter also makes the verdict a regression.
  bool IsSlower(double threshold) const {
    return interval && change > threshold && interval->low > 0;
  }
};

struct Bisection {
  bool placed = true;  // False if BAD is slower, but no one step is.
  // The first slower commit is one of these. They are several if some could not be measured.
  std::vector<std::string> commits;
};

struct Comparison {
  std::string base;  // What the sides are, for people.
  std::string next;
  Metric metric = Metric::kTime;
  double threshold = 0.05;
  std::string method;  // How the intervals and verdicts came about.
  std::vector<RowVerdict> rows;
  std::vector<std::string> not_comparable;  // Any reason here rules out a pass.
  std::vector<std::string> failures;        // Of NEW as a whole; any gives exit code 1.
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  std::optional<Bisection> bisection;
};

// For RowVerdict::detectable. `margin` is from the change to its interval's lower end, and `error`
// its standard error, both as logarithms.
double Detectable(double margin, double error);

// "regression", "not comparable" and so on.
std::string_view VerdictName(Verdict verdict);

// 1 for a regression, failure or lost benchmark; else 3 if inconclusive or not comparable; else 0.
int ExitCode(const Comparison& comparison);

struct ExactCounter {
  std::string_view name;
  bool more_is_worse = true;
};

inline constexpr std::array<ExactCounter, 5> kExactCounters = {
    {{"allocs"}, {"launches"}, {"store_reads"}, {"store_writes"}, {"hit_rate", false}}};

using CounterValues = std::map<std::string, double, std::less<>>;

// Records the exact counters that differ. One that is worse, or is lost (absent or not finite in
// `next`), makes the benchmark a regression; one that is better makes an unchanged benchmark an
// improvement.
void JudgeCounters(const CounterValues& base, const CounterValues& next, RowVerdict* row);

}  // namespace recperf::verdict
