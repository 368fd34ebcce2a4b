#include "tests/kernels/cuda_shim.h"
// After the shim.
#include "bench/cuda/bare.cu"  // NOLINT(bugprone-suspicious-include)
