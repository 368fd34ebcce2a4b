// recperf's own trace format, which recperf.record and `trace --output` write. It can be written
// and read as a stream. Numbers are little-endian.
//
//   "recperf trace 1\n"
//   u32 flags (1: ids have weights; 2: each block is a batch), u32 features, their names, u32 CRC
//   blocks: u32 samples, then for each feature u32 lengths[samples], i64 ids[], f32 weights[];
//           u32 CRC
//   u32 0
//
// A name is a u32 size and UTF-8. A CRC is zlib's, of the bytes since the last one or the first
// line.

#pragma once

#include <string>
#include <string_view>

#include "bench/input/byte_stream.h"
#include "bench/input/trace.h"

namespace recperf::bench {

inline constexpr std::string_view kRecordedMagic = "recperf trace ";

// Throws as ByteStream does.
Trace ReadRecordedTrace(ByteStream& stream, const TraceOptions& options);

// REQUIRES: the tables have their `values`.
std::string RecordedBytes(const Trace& trace);

}  // namespace recperf::bench
