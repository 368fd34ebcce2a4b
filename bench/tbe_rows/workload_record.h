// What a result file records of the user's model, under the names of the flags that set it.

#pragma once

#include <map>
#include <string>

#include "bench/tbe_rows/model.h"
#include "bench/tbe_rows/ssd_plan.h"

namespace recperf::bench {

// For Description::workload. It leaves out what the rows' names say, and the cache's size.
std::map<std::string, std::string> WorkloadOf(const ModelSpec& full_size, double scale,
                                              const SsdPlan& plan);

}  // namespace recperf::bench
