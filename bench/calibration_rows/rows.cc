#include <chrono>
#include <memory>
#include <optional>

#include "bench/calibration_rows/work.h"
#include "bench/harness/family.h"
#include "bench/tbe_rows/rows.h"
#include "lib/core/nvtx.h"

namespace recperf::bench {
namespace {

// More ids would show in the exact counters. So each block is followed by a wait for that share of
// its own time, and keeps all the noise of the disk.
class SlowedRow : public Row {
 public:
  SlowedRow(std::unique_ptr<Row> row, double extra_percent)
      : row_(std::move(row)), extra_(extra_percent / 100) {}

  RowInfo Info() const override { return row_->Info(); }
  void Check() override { row_->Check(); }
  void Prepare(Side side, int64_t iterations) override { row_->Prepare(side, iterations); }

  void Run(Side side, int64_t iterations) override {
    const std::chrono::duration<double> wait(extra_ * row_->Time(side, iterations));
    RECPERF_RANGE("calibration/extra");
    const auto end = std::chrono::steady_clock::now() + wait;
    while (std::chrono::steady_clock::now() < end) continue;
  }

 private:
  const std::unique_ptr<Row> row_;
  const double extra_;
};

class CalibrationFamily : public Family {
 public:
  void AddFlags(Flags& flags) override {
    flags.Add("--extra-work", &extra_percent_, "Percent more work in each iteration")
        .InRange(0, 1000);
    flags.Add("--ssd-dir", &ssd_dir_, "A folder on the disk to measure; it adds ssd/step");
  }

  void AddRows(const Options& options, RowList& rows) override {
    for (const auto& [kind, name] : KnownWork::kKinds) {
      const auto set_up = [kind, extra = extra_percent_] {
        const auto work = std::make_shared<KnownWork>(kind, extra);
        return MakeRow(
            {.items = work->steps()},
            [work] { Require(work->Run() == work->steps(), "steps were left out"); },
            [work] { work->Run(); });
      };
      rows.push_back({std::string(name), set_up});
    }
    if (ssd_dir_.empty()) return;
    // That of ssd_tbe/step/cold/store:direct/offload:on in the quick preset.
    const auto set_up = [this, seed = options.seed] {
      const ModelShape shape{
          .tables = 8, .rows = 62'500, .dim = 128, .batch_size = 512, .bag_size = 20};
      const SsdPlan plan{
          .store = StoreKind::kDirect, .phase = Phase::kCold, .baseline = false, .ceiling = false};
      if (!stores_) stores_.emplace(ssd_dir_, /*keep=*/false);
      return std::make_unique<SlowedRow>(
          SsdStepRow(GeneratedModel(shape, ZipfIds(1.05), seed), plan, *stores_), extra_percent_);
    };
    rows.push_back({.name = "ssd/step", .set_up = set_up, .uses_disk = true});
  }

 private:
  double extra_percent_ = 0;
  std::filesystem::path ssd_dir_;
  std::optional<FilledStores> stores_;
};

const RegisterFamily<CalibrationFamily> kRegistered;

}  // namespace
}  // namespace recperf::bench
