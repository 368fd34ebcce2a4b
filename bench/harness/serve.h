// Lets //tools:ab drive benchmarks. bench/harness/protocol.h describes the conversation.

#pragma once

#include "bench/harness/family.h"

namespace recperf::bench {

// If `ab` started this program, answers its requests until it hangs up, and returns true.
bool ServeIfAsked(const RowList& rows, const Options& options);

}  // namespace recperf::bench
