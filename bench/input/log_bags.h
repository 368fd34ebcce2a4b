// Gathers the rows of a log into bags of numbered ids.

#pragma once

#include "bench/input/log_rows.h"
#include "bench/input/trace.h"

namespace recperf::bench {

// Fills in `trace`, and adds to its notes. Throws InputError, which does not name the file.
void GatherBags(LogRows& rows, const TraceOptions& options, Trace& trace);

}  // namespace recperf::bench
