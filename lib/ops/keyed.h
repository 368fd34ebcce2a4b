#pragma once

#include <torch/library.h>

namespace recperf::internal {

// Defines the ops and classes of keyed tensors. A class must exist before any method that takes it,
// so the TBEs' registration calls this.
void DefineKeyed(torch::Library& library);

}  // namespace recperf::internal
