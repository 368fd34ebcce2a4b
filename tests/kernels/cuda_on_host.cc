// The library's .cu files, as the host compiler takes them. CUB's is missing: nvcc's object of that
// runs against the stub runtime.

#include "tests/kernels/cuda_shim.h"
// After the shim.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "kernels/cuda/copy.cu"
#include "kernels/cuda/lookup.cu"
#include "kernels/cuda/move_rows.cu"
#include "kernels/cuda/sum.cu"
#include "kernels/cuda/table.cu"
#include "kernels/cuda/update.cu"
#include "kernels/cuda/uses.cu"
// NOLINTEND(bugprone-suspicious-include)
