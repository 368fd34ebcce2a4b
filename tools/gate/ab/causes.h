// Finds the ranges that made a benchmark slower.

#pragma once

#include "lib/support/process/wait.h"
#include "tools/gate/ab/ledger.h"
#include "tools/gate/ab/options.h"

namespace recperf::lockstep {

// Sets the causes of each regression, as far as the time allows. A C++ range that can be recorded
// costs more than one that cannot. So this runs pairs of its own, after the verdicts stand, unless
// the timed pairs have recorded enough.
void FindCauses(const Options& options, process::Deadline deadline, Ledger* ledger);

}  // namespace recperf::lockstep
