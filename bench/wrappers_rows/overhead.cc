#include "bench/wrappers_rows/overhead.h"

#include <vector>

#include "lib/support/statistics.h"

namespace recperf::bench {
namespace {

using stats::Median;

class OverheadRow : public Row {
 public:
  explicit OverheadRow(std::unique_ptr<Row> row) : row_(std::move(row)) {}

  RowInfo Info() const override { return row_->Info(); }
  void Check() override { row_->Check(); }
  void Prepare(Side side, int64_t iterations) override { row_->Prepare(side, iterations); }
  void Run(Side side, int64_t iterations) override { row_->Run(side, iterations); }

  double Time(Side side, int64_t iterations) override {
    const double seconds = row_->Time(side, iterations);
    per_call_[side].push_back(seconds / static_cast<double>(iterations));
    return seconds;
  }

  Counters Report() override {
    auto times = std::exchange(per_call_, {});
    if (times[Side::kOurs].empty() || times[Side::kBaseline].empty()) return {};
    return {{"overhead_ns", 1e9 * (Median(times[Side::kOurs]) - Median(times[Side::kBaseline]))}};
  }

 private:
  std::unique_ptr<Row> row_;
  std::map<Side, std::vector<double>> per_call_;
};

}  // namespace

std::unique_ptr<Row> WithOverhead(std::unique_ptr<Row> row) {
  return std::make_unique<OverheadRow>(std::move(row));
}

}  // namespace recperf::bench
