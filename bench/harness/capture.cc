#include "bench/harness/capture.h"

#include <algorithm>
#include <chrono>
#include <iostream>

#include "bench/harness/libtorch.h"
#include "bench/harness/pairing.h"
#include "lib/core/nvtx.h"

namespace recperf::bench {
namespace {

void CaptureRow(const RowSpec& spec, const CommandLine& line, PerfettoTrace* trace) {
  const std::unique_ptr<Row> row = OpenRow(spec, line.options);
  std::vector<Side> sides = SidesOf(row->Info(), line.options.baselines);
  if (line.side) {
    if (std::ranges::count(sides, *line.side) == 0) throw SkipRow("the benchmark has no such side");
    sides = {*line.side};
  }
  Pairing pairing(*row, sides, line.options.seed);
  if (trace != nullptr) trace->Record(spec.name, pairing);

  // The clock starts inside the range, because a profiler can take seconds to start capturing.
  RECPERF_RANGE("timed");
  const auto end =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(line.capture_seconds);
  do {
    for (const Side side : pairing.StartRound()) pairing.Run(side, pairing.slice(side));
  } while (std::chrono::steady_clock::now() < end);
}

}  // namespace

int Capture(const RowList& rows, const CommandLine& line, PerfettoTrace* trace) {
  bool captured = false;
  bool failed = false;
  for (const RowSpec& spec : rows) {
    try {
      CaptureRow(spec, line, trace);
      std::cout << "captured " << spec.name << '\n';
      captured = true;
    } catch (const SkipRow& reason) {
      std::cout << "skipped " << spec.name << ": " << reason.what() << '\n';
    } catch (const std::exception& error) {
      std::cout << "FAILED " << spec.name << ": " << MessageOf(error) << '\n';
      failed = true;
    }
  }
  if (trace != nullptr && captured) trace->Write();
  return captured && !failed ? 0 : 1;
}

}  // namespace recperf::bench
