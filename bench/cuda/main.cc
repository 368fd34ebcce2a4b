#include <cstdio>
#include <exception>

#include "bench/cuda/rig.h"

int main(int argc, char** argv) {
  try {
    return recperf::bench::KernelBench({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernel_bench: %s\n", error.what());
    return 1;
  }
}
