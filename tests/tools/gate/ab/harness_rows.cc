// Rows with a made-up clock, for testing ab against the real harness.

#include <sched.h>
#include <unistd.h>

#include "bench/harness/family.h"
#include "lib/core/nvtx.h"
#include "lib/support/scratch_folder.h"

namespace recperf::bench {
namespace {

int CpusAllowed() {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  return CPU_COUNT(&cpus);
}

class ClockRow : public Row {
 public:
  ClockRow(double factor, bool pinned) : factor_(factor), cpus_(pinned ? 1 : CpusAllowed()) {}
  RowInfo Info() const override { return {.baseline = "a steady clock"}; }
  void Check() override { Require(factor_ > 0, "the check failed"); }
  void Run(Side /*side*/, int64_t /*iterations*/) override {}
  Counters Count() override { return {{"store_reads", factor_}}; }

  double Time(Side side, int64_t iterations) override {
    Require(CpusAllowed() == cpus_, "runs on the wrong CPUs");
    RECPERF_RANGE("test/step");
    usleep(1000);
    if (factor_ > 1) {
      static const RangeName kAdded("test/added");
      const ScopedRange added(kAdded);
      usleep(20'000);
    }
    return 1e-6 * static_cast<double>(iterations) * (side == Side::kOurs ? factor_ : 1);
  }

 private:
  double factor_;
  int cpus_;
};

class TestFamily : public Family {
 public:
  void AddFlags(Flags& flags) override {
    flags.Add("--factor", &factor_, "Of our side's time and reads; 0 fails the check");
    flags.Add("--scratch", &scratch_, "Where the stuck row makes its folder");
  }

  void AddRows(const Options& /*options*/, RowList& rows) override {
    rows.push_back({"test/single", [this] { return std::make_unique<ClockRow>(factor_, true); }});
    rows.push_back({"test/threaded", [] { return std::make_unique<ClockRow>(1, false); }, 2});
    rows.push_back(
        {"test/skipped", []() -> std::unique_ptr<Row> { throw SkipRow("no such disk"); }});
    if (scratch_.empty()) return;
    rows.push_back({"test/stuck", [this]() -> std::unique_ptr<Row> {
                      const ScratchFolder folder(scratch_);
                      while (true) pause();
                    }});
  }

  // ab must judge sides that differ in it all the same.
  void Describe(Description& description) override {
    description.workload["factor"] = std::to_string(factor_);
  }

 private:
  double factor_ = 1;
  std::filesystem::path scratch_;
};

const RegisterFamily<TestFamily> kRegistered;

}  // namespace
}  // namespace recperf::bench
