#include "bench/harness/trial.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "lib/support/statistics.h"

namespace recperf::bench {

double SteadySeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

size_t FastestWay(size_t ways, const std::function<void(size_t)>& run,
                  const std::function<double()>& clock) {
  if (ways == 1) return 0;
  std::vector<std::vector<double>> seconds(ways);
  const double end = clock() + 0.1;
  while (seconds[0].size() < 3 || clock() < end) {
    for (size_t way = 0; way < ways; ++way) {
      const double start = clock();
      int calls = 0;
      for (; calls == 0 || clock() - start < 1e-3; ++calls) run(way);
      seconds[way].push_back((clock() - start) / calls);
    }
  }
  return std::ranges::min_element(seconds, {}, stats::Median) - seconds.begin();
}

}  // namespace recperf::bench
