// The flags that say how to read an id log, for every program that takes one.

#pragma once

#include <optional>
#include <string>

#include "bench/input/trace.h"
#include "lib/support/flags.h"

namespace recperf::bench {

// `prefix` starts each flag's help.
void AddTraceFlags(Flags& flags, TraceOptions& options, const std::string& prefix);

// The first of those flags that was given.
std::optional<std::string> GivenTraceFlag(const Flags& flags);

}  // namespace recperf::bench
