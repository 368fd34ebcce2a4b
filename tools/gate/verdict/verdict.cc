#include "tools/gate/verdict/verdict.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace recperf::verdict {
namespace {

// The mean of equal repetitions can be off in its last bits.
constexpr double kRounding = 1e-14;

std::optional<double> Find(const CounterValues& values, std::string_view name) {
  const auto found = values.find(name);
  if (found == values.end() || !std::isfinite(found->second)) return std::nullopt;
  return found->second;
}

}  // namespace

std::string_view VerdictName(Verdict verdict) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"failed", "missing", "regression", "inconclusive", "not comparable", "accepted",
       "improvement", "possibly faster", "added", "not measured", "unchanged"});
  static_assert(kNames.size() == static_cast<size_t>(Verdict::kUnchanged) + 1);
  return kNames[static_cast<size_t>(verdict)];
}

int ExitCode(const Comparison& comparison) {
  if (comparison.bisection && !comparison.bisection->placed) return 3;
  Verdict worst = Verdict::kUnchanged;
  for (const RowVerdict& row : comparison.rows) worst = std::min(worst, row.verdict);
  if (worst <= Verdict::kRegression || !comparison.failures.empty()) return 1;
  return worst <= Verdict::kNotComparable || !comparison.not_comparable.empty() ? 3 : 0;
}

double Detectable(double margin, double error) {
  constexpr double kNinthDecile = 1.2816;  // of the normal distribution
  return std::expm1(margin + kNinthDecile * error);
}

void JudgeCounters(const CounterValues& base, const CounterValues& next, RowVerdict* row) {
  for (const ExactCounter& counter : kExactCounters) {
    const std::optional<double> before = Find(base, counter.name);
    const std::optional<double> after = Find(next, counter.name);
    if (!before && !after) continue;
    if (before && after && std::abs(*after - *before) <= kRounding * std::abs(*before)) continue;
    const bool worse = !after || (before && (*after > *before) == counter.more_is_worse);
    row->counters.push_back({std::string(counter.name), before, after, worse});
    if (worse) {
      row->verdict = std::min(row->verdict, Verdict::kRegression);
    } else if (before) {
      row->verdict = std::min(row->verdict, Verdict::kImprovement);
    }
  }
}

}  // namespace recperf::verdict
