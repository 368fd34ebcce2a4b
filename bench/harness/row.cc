#include "bench/harness/row.h"

#include <chrono>

#include "bench/harness/libtorch.h"
#include "lib/launch/runtime_info.h"

namespace recperf::bench {

double Row::Time(Side side, int64_t iterations) {
  const auto start = std::chrono::steady_clock::now();
  Run(side, iterations);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Counters Row::Count() { return CountPerIteration(*this, 1); }

Counters CountPerIteration(Row& row, int64_t iterations) {
  row.Prepare(Side::kOurs, iterations);
  const int64_t launches = LaunchCount();
  const int64_t allocs = CountTensorAllocations([&] { row.Run(Side::kOurs, iterations); });
  const auto each = [iterations](int64_t total) {
    return static_cast<double>(total) / static_cast<double>(iterations);
  };
  return {{"allocs", each(allocs)}, {"launches", each(LaunchCount() - launches)}};
}

}  // namespace recperf::bench
