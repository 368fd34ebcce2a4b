// Compiles only if the paths and names of the last release still lead somewhere.

#include <recperf/version.h>

#include <string_view>

#include "bench/harness/scratch.h"
#include "bench/harness/table.h"
#include "lib/gather/copy_planner.h"
#include "tools/common/flags.h"

static_assert(sizeof(recperf::bench::ScratchFolder) + sizeof(recperf::CopyPlanner) +
                  sizeof(recperf::Flags) >
              0);
using recperf::bench::FormatBytes;
using recperf::bench::FormatRate;
using recperf::bench::FormatSeconds;
static_assert(sizeof(FormatBytes(1) + FormatRate(1, "B") + FormatSeconds(1)) > 0);

#define DIGITS(number) #number
#define TEXT(number) DIGITS(number)
static_assert(
    std::string_view(RECPERF_VERSION) ==
    TEXT(RECPERF_VERSION_MAJOR) "." TEXT(RECPERF_VERSION_MINOR) "." TEXT(RECPERF_VERSION_PATCH));
