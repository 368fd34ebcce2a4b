#include "tools/gate/ab/evidence.h"

#include <cmath>

namespace recperf::lockstep {

using verdict::Verdict;

stats::Interval Evidence::ChangeInterval(const stats::Look& look) const {
  return {std::expm1(look.summary.mean - look.Margin(kError / static_cast<double>(rows_))),
          std::expm1(look.summary.mean + look.Margin(kError))};
}

void Evidence::Add(double log_ratio, double base_ns) {
  if (decided_) return;
  log_ratios_.push_back(log_ratio);
  base_ns_.push_back(base_ns);
  if (const std::optional<stats::Look> look = stats::EarlyLook(log_ratios_)) {
    const stats::Interval change = ChangeInterval(*look);
    decided_ = change.low > threshold_ || change.high <= threshold_;
  }
}

void Evidence::Judge(verdict::RowVerdict* row) const {
  row->verdict = Verdict::kInconclusive;
  if (log_ratios_.empty()) return;
  const std::optional<stats::Look> look =
      decided_ ? stats::EarlyLook(log_ratios_) : stats::FinalLook(log_ratios_);
  const stats::Summary summary = stats::Summarize(log_ratios_);
  row->base = stats::Median(base_ns_);
  row->next = *row->base * std::exp(summary.mean);
  row->change = std::expm1(summary.mean);
  row->base_count = row->next_count = summary.count;
  if (!look) return;

  row->spread = summary.stddev;
  const double across_rows = look->Margin(kError / static_cast<double>(rows_));
  row->interval = ChangeInterval(*look);
  row->detectable = verdict::Detectable(
      across_rows, summary.stddev / std::sqrt(static_cast<double>(summary.count)));
  if (row->IsSlower(threshold_)) {
    row->verdict = Verdict::kRegression;
  } else if (row->interval->high > threshold_) {
    row->verdict = Verdict::kInconclusive;
  } else if (*row->change >= -threshold_) {
    row->verdict = Verdict::kUnchanged;
  } else {
    row->verdict =
        summary.mean + across_rows < 0 ? Verdict::kImprovement : Verdict::kPossiblyFaster;
  }
}

}  // namespace recperf::lockstep
