// The answer of --model: what each way of running a model takes at its full size, by arithmetic, by
// simulation and from measured costs, and what was measured at the size that was run. Needs no
// libtorch.

#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/sizing/estimate.h"
#include "bench/tbe_rows/model.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/ssd_plan.h"

namespace recperf::bench {

class ModelReport {
 public:
  struct Settings {
    std::vector<SsdPlan> plans;        // those that run; they differ in store, offloading and cache
    std::vector<double> cache_shares;  // those to estimate, rising; the plans' are among them
    // Without it, steps are taken to follow one another without pause.
    std::optional<double> steps_per_day;
    int64_t memory_bytes;  // that the advice may use
    int64_t store_bytes;   // on which costs are timed
    std::filesystem::path ssd_dir;
  };

  ModelReport(ModelSpec full, Model run, Settings settings);

  const std::vector<SsdPlan>& plans() const { return settings_.plans; }

  // Takes the report of a plan's benchmark, and adds the model's counters to it. The last one
  // counts. The first for a store takes a while, as it estimates the full size.
  void Record(size_t plan, const StepResult& result, Counters& counters);

  std::string Text() const;

 private:
  struct Measured {
    StepResult result;
    Counters counters;
  };

  void EstimateFor(SsdPlan plan);
  std::string FootprintTable() const;
  std::string MeasuredTable() const;
  std::string CostTable() const;

  const ModelSpec spec_;
  const Model full_;
  const Model run_;
  const Settings settings_;
  std::vector<std::optional<Measured>> measured_;
  std::vector<CacheTraffic> traffic_;  // by cache share
  std::map<StoreKind, std::array<StepCosts, 2>> costs_;
  std::vector<Estimate> estimates_;
};

}  // namespace recperf::bench
