#include "bench/harness/tuned_baseline.h"

#include <optional>
#include <utility>

#include "bench/harness/libtorch.h"
#include "bench/harness/trial.h"
#include "lib/core/huge_pages.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

class TunedRow : public Row {
 public:
  TunedRow(std::unique_ptr<Row> row, std::vector<OtherWay> others)
      : row_(std::move(row)), others_(std::move(others)), ways_{Way()} {
    for (const OtherWay& other : others_) ways_.push_back({&other});
    if (!HugePagesAvailable() || row_->Info().bytes < kHugePageBytes) return;
    for (size_t i = 0; i <= others_.size(); ++i) ways_.push_back({ways_[i].other, true});
  }

  RowInfo Info() const override {
    RowInfo info = row_->Info();
    if (!chosen_ || ways_.size() == 1) return info;
    info.defaults = info.baseline;
    const Way& way = ways_[*chosen_];
    info.baseline = StrFormat("{}{} (the fastest of {} ways)",
                              way.other != nullptr ? way.other->name : info.baseline,
                              way.huge_pages ? ", on huge pages" : "", ways_.size());
    return info;
  }

  void Check() override { row_->Check(); }
  Counters Count() override { return row_->Count(); }
  Counters Report() override { return row_->Report(); }

  void Prepare(Side side, int64_t /*iterations*/) override {
    if (side != Side::kBaseline || chosen_) return;
    chosen_ = FastestWay(ways_.size(), [this](size_t way) { RunWay(ways_[way], 1); });
  }

  void Run(Side side, int64_t iterations) override {
    Tuned(side) ? RunWay(ways_[*chosen_], iterations) : row_->Run(side, iterations);
  }

  double Time(Side side, int64_t iterations) override {
    return Tuned(side) ? Row::Time(side, iterations) : row_->Time(side, iterations);
  }

  std::optional<double> TimeDefaults(int64_t iterations) override {
    if (!Tuned(Side::kBaseline)) return std::nullopt;
    return row_->Time(Side::kBaseline, iterations);
  }

 private:
  struct Way {
    const OtherWay* other = nullptr;  // null for the benchmark's own
    bool huge_pages = false;
  };

  bool Tuned(Side side) const { return side == Side::kBaseline && chosen_.value_or(0) != 0; }

  void RunWay(const Way& way, int64_t iterations) {
    const auto run = [&] {
      if (way.other == nullptr) return row_->Run(Side::kBaseline, iterations);
      for (int64_t i = 0; i < iterations; ++i) way.other->run();
    };
    way.huge_pages ? AllocatingHugePages(run) : run();
  }

  const std::unique_ptr<Row> row_;
  const std::vector<OtherWay> others_;
  std::vector<Way> ways_;
  std::optional<size_t> chosen_;
};

}  // namespace

std::unique_ptr<Row> WithTunedBaseline(std::unique_ptr<Row> row, std::vector<OtherWay> others) {
  return std::make_unique<TunedRow>(std::move(row), std::move(others));
}

}  // namespace recperf::bench
