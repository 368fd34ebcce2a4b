// Reads a trace as Meta publishes them: torch.save((indices, offsets, lengths)), plain or gzip.
// `indices` holds the ids, table after table; `lengths` is [tables, samples]; and `offsets` has the
// start of each bag, then the end of the last.

#pragma once

#include "bench/input/byte_stream.h"
#include "bench/input/trace.h"

namespace recperf::bench {

// Reads the file twice, and keeps only the chosen ids and their offsets. Throws as ByteStream does.
Trace ReadTorchTrace(ByteStream& stream, const TraceOptions& options);

}  // namespace recperf::bench
