// The calibration benchmarks under stock Google Benchmark, as a binary without our harness.

#include <benchmark/benchmark.h>

#include <optional>

#include "bench/calibration_rows/work.h"
#include "lib/support/flags.h"

int main(int argc, char** argv) {
  using recperf::bench::KnownWork;
  benchmark::Initialize(&argc, argv);
  double extra_percent = 0;
  recperf::Flags flags("plain", "Known work under stock Google Benchmark.");
  flags.Add("--extra-work", &extra_percent, "Percent more work in each iteration").InRange(0, 1000);
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;

  for (const auto& [kind, name] : KnownWork::kKinds) {
    benchmark::RegisterBenchmark(
        std::string(name),
        [kind, extra_percent, work = std::optional<KnownWork>()](benchmark::State& state) mutable {
          if (!work) work.emplace(kind, extra_percent);
          while (state.KeepRunning()) benchmark::DoNotOptimize(work->Run());
        });
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
