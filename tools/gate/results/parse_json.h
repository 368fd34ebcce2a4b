#pragma once

#include <string>

#include "tools/gate/results/result_file.h"

namespace recperf::results {

// Fills the context and benchmarks of `file` from the output of ExtractJson. Throws InputError.
void ParseJson(const std::string& json, ResultFile* file);

}  // namespace recperf::results
