// What the pairs of processes so far say about one quantity, and when that is enough.

#pragma once

#include <cstdint>
#include <vector>

#include "tools/gate/stats/sequential.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::lockstep {

// Bounds both the chance of any false alarm and the chance of passing a suite that holds a
// slowdown above the threshold. The first is shared out among the benchmarks. The second need not
// be: a suite passes only if every benchmark does, the slow one included.
inline constexpr double kError = 0.05;

class Evidence {
 public:
  // `rows` is the number of quantities judged together.
  Evidence(double threshold, int64_t rows) : threshold_(threshold), rows_(rows) {}

  // Adds one fresh pair's log(NEW ÷ BASE), unless the question is decided.
  void Add(double log_ratio, double base_ns);

  int64_t Pairs() const { return std::ssize(log_ratios_); }
  // Whether the interval lies wholly on one side of the threshold.
  bool Decided() const { return decided_; }

  // Fills in the figures and the verdict, once no more pairs will come.
  void Judge(verdict::RowVerdict* row) const;

 private:
  stats::Interval ChangeInterval(const stats::Look& look) const;

  double threshold_;
  int64_t rows_;
  bool decided_ = false;
  std::vector<double> log_ratios_;
  std::vector<double> base_ns_;
};

}  // namespace recperf::lockstep
