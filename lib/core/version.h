// The version of recperf that these headers belong to.

#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): the preprocessor must be able to test them.
#define RECPERF_VERSION_MAJOR 0
#define RECPERF_VERSION_MINOR 2
#define RECPERF_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)
#define RECPERF_VERSION "0.2.0"
