#include "bench/sizing/estimate.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace recperf::bench {

Estimate Combine(const Model& model, const SsdPlan& plan, const CacheTraffic& traffic,
                 const StepCosts& costs, std::optional<double> steps_per_day) {
  constexpr double kSecondsPerDay = 86'400;
  SsdConfig ssd = OurConfig(model, plan);
  const int64_t in_flight = std::min<int64_t>(
      std::llround(traffic.rows + static_cast<double>(plan.depth) * traffic.misses),
      model.TotalRows());
  const bool overflows = in_flight > ssd.cache_rows;
  ssd.cache_rows = std::max(ssd.cache_rows, in_flight);

  const double seconds = costs.hit * static_cast<double>(model.ids_per_batch) +
                         costs.miss * traffic.disk_reads.at(plan.store) +
                         costs.write_back * traffic.write_backs;
  return {.plan = plan,
          .traffic = traffic,
          .footprint = FootprintOf(model.config, ssd),
          .step_seconds = seconds,
          .written_bytes_per_day = traffic.write_backs * costs.written_bytes *
                                   steps_per_day.value_or(kSecondsPerDay / seconds),
          .overflows = overflows,
          .log_too_short = model.period > 0 && !traffic.filled};
}

const Estimate* Advised(std::span<const Estimate> estimates, int64_t memory_bytes) {
  std::vector<const Estimate*> fitting;
  for (const Estimate& estimate : estimates) {
    if (estimate.footprint.memory() <= memory_bytes && !estimate.log_too_short)
      fitting.push_back(&estimate);
  }
  if (fitting.empty()) return nullptr;
  const double best = std::ranges::min(fitting, {}, &Estimate::step_seconds)->step_seconds;
  std::erase_if(fitting, [best](const Estimate* e) { return e->step_seconds > kNearBest * best; });
  return std::ranges::min(fitting, {}, [](const Estimate* e) {
    return std::pair(e->footprint.memory(), e->step_seconds);
  });
}

}  // namespace recperf::bench
