#pragma once

#include <filesystem>

#include "bench/workload/reuse_histogram.h"

namespace recperf::bench {

// Reads the first block of a file of Meta's locality statistics. Throws InputError, naming file and
// cause.
ReuseHistogram ReadReuseHistogram(const std::filesystem::path& path);

}  // namespace recperf::bench
