// Lets Google Benchmark drive a Row and its sides.

#pragma once

#include <functional>
#include <memory>
#include <string>

#include "bench/harness/family.h"
#include "bench/harness/pairing.h"
#include "bench/harness/ranges.h"

namespace benchmark {
class State;
}  // namespace benchmark

namespace recperf::bench {

class Adapter {
 public:
  // How the announcement of each new benchmark starts.
  static constexpr char kSettingUp[] = "setting up ";

  // Registers `rows` with Google Benchmark. `exact_iterations` says that the user has fixed
  // their number. `announce` is told what is about to take time. `trace` may be null.
  Adapter(RowList rows, const Options& options, bool exact_iterations, PerfettoTrace* trace,
          std::function<void(const std::string&)> announce);

  bool any_failed() const { return any_failed_; }
  bool any_measured() const { return any_measured_; }

 private:
  // Google Benchmark enters a benchmark many times, so the one in use stays set up until the next
  // starts.
  struct Current {
    const RowSpec* spec;
    std::unique_ptr<Row> row;
    Counters exact;
    std::unique_ptr<Pairing> pairing;
    int64_t least_rounds = 0;
    std::exception_ptr failure;
  };

  void Enter(const RowSpec& spec, benchmark::State& state);
  void Open(const RowSpec& spec);
  void Measure(benchmark::State& state);
  void RunRound(int64_t iterations, benchmark::State& state);
  void Publish(benchmark::State& state);

  const RowList rows_;
  const Options options_;
  const bool exact_iterations_;
  PerfettoTrace* const trace_;
  const std::function<void(const std::string&)> announce_;
  std::unique_ptr<Current> current_;
  bool any_failed_ = false;
  bool any_measured_ = false;
};

}  // namespace recperf::bench
