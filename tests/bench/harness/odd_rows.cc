// Rows that pass, fail and skip, for binary_test.sh.

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "bench/harness/family.h"

namespace recperf::bench {
namespace {

struct ClashingCounters : Row {
  RowInfo Info() const override { return {.baseline = "b"}; }
  void Check() override {}
  void Run(Side /*side*/, int64_t /*iterations*/) override {}
  double Time(Side side, int64_t iterations) override {
    return (side == Side::kOurs ? 1 : 2) * static_cast<double>(iterations);
  }
  Counters Report() override { return {{"real_time", 4}, {"skipped", 5}, {"speedup", 6}}; }
};

std::unique_ptr<Row> PressCtrlC() {
  kill(getpid(), SIGINT);
  while (true) pause();
}

class OddRows : public Family {
  void AddRows(const Options& /*options*/, RowList& rows) override {
    rows.push_back({"odd/wrong/output",
                    [] { return MakeRow({}, [] { Require(false, "2 + 2 is 5"); }, NoSide()); }});
    rows.push_back(
        {"odd/needs/hardware", []() -> std::unique_ptr<Row> { throw SkipRow("no abacus"); }});
    rows.push_back({"odd/baseline/throws", [] {
                      return MakeRow({.baseline = "b"}, NoSide(), NoSide(),
                                     [] { Require(false, "out of beads"); });
                    }});
    rows.push_back({"odd/fine/row", [] { return MakeRow({}, NoSide(), NoSide()); }});
    rows.push_back({"odd/clashing/counters", [] { return std::make_unique<ClashingCounters>(); }});
    if (std::getenv("INTERRUPT") != nullptr) rows.push_back({"odd/interrupted/row", PressCtrlC});
    if (std::getenv("CRASH") != nullptr)
      rows.push_back({"odd/killed/row", []() -> std::unique_ptr<Row> { std::_Exit(99); }});
  }
};

const RegisterFamily<OddRows> kRegistered;

}  // namespace
}  // namespace recperf::bench
