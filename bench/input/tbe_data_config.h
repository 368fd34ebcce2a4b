// A model in the JSON of FBGEMM's TBEDataConfig, as its benchmarks take it and its reporter writes
// it.

#pragma once

#include <nlohmann/json_fwd.hpp>

#include "bench/input/model_file.h"

namespace recperf::bench {

bool IsTbeDataConfig(const nlohmann::ordered_json& root);

// Throws InputError, which does not name the file.
ModelFile ReadTbeDataConfig(const nlohmann::ordered_json& root);

}  // namespace recperf::bench
