#pragma once

#include "bench/harness/command_line.h"
#include "bench/harness/ranges.h"

namespace recperf::bench {

// Runs each benchmark for a profiler: set-up and warm-up first, then one NVTX range, `timed`, that
// holds all of its slices. Google Benchmark would open several while it sizes its loop. Returns the
// exit code.
int Capture(const RowList& rows, const CommandLine& line, PerfettoTrace* trace);

}  // namespace recperf::bench
