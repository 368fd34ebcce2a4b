// Compares two benchmark binaries by running them. docs/regression-gate.md explains the method.

#pragma once

#include "tools/gate/ab/options.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::lockstep {

// Returns with no child left, within the budget, or half of it later to find causes. Throws
// InputError if BASE does not start, if either is no benchmark binary, or if the filter keeps no
// benchmark.
verdict::Comparison RunAb(const Options& options);

}  // namespace recperf::lockstep
