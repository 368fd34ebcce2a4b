// Finds the first commit that is slower.

#pragma once

#include <functional>
#include <vector>

#include "tools/gate/ab/options.h"
#include "tools/gate/ab/repository.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::lockstep {

// Builds a commit as one of the two sides, in place of the last one of that side. Throws
// InputError.
using BuildCommit = std::function<Program(const Commit&, int side)>;

// If it finds the commit, the result compares it with the one before. Each comparison has the
// budget of `options`. Throws InputError if `good` or `bad` does not build.
verdict::Comparison Bisect(const Options& options, const Repository& repository, const Commit& good,
                           const Commit& bad, const BuildCommit& build);

}  // namespace recperf::lockstep
