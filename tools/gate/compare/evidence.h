// Turns one benchmark's measurements on the two sides into a change, an interval and a p value.

#pragma once

#include <cstdint>
#include <vector>

#include "tools/gate/results/result_file.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::comparison {

// The chance of any false alarm in one comparison.
inline constexpr double kAlpha = 0.05;

// One benchmark as each process of one side measured it.
using Runs = std::vector<const results::Row*>;

// Fills in `row`'s figures. If a ratio can be formed it sets `p`, not yet adjusted, and
// leaves the verdict to the caller; otherwise it sets the verdict and a note. `rows` is how
// many are compared.
void Weigh(const Runs& base, const Runs& next, verdict::Metric metric, int64_t rows,
           verdict::RowVerdict* row);

// The stages whose time changed by more than `threshold`, and by enough to matter to the benchmark.
// The one that grew most comes first.
std::vector<verdict::StageChange> ChangedStages(const Runs& base, const Runs& next,
                                                double threshold);

// The worst value of each exact counter. Sets `varies` if one is not the same in all repetitions.
verdict::CounterValues ExactCounters(const Runs& runs, bool* varies);

}  // namespace recperf::comparison
