// The answer of --model: what each way of running a model takes, by arithmetic at its full size,
// and as measured at the size that was run. Needs no libtorch.

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "bench/tbe_rows/model.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/ssd_plan.h"

namespace recperf::bench {

class ModelReport {
 public:
  // Without `steps_per_day`, steps are taken to follow one another without pause.
  ModelReport(Model full, Model run, std::vector<SsdPlan> plans,
              std::optional<double> steps_per_day);

  const std::vector<SsdPlan>& plans() const { return plans_; }

  // Takes the report of a plan's benchmark, and adds the model's counters to it. The last one
  // counts.
  void Record(size_t plan, const StepResult& result, Counters& counters);

  std::string Text() const;

 private:
  struct Measured {
    StepResult result;
    Counters counters;
  };

  std::string FullSizeTable() const;
  std::string MeasuredTable() const;

  Model full_;
  Model run_;
  std::vector<SsdPlan> plans_;
  std::optional<double> steps_per_day_;
  std::vector<std::optional<Measured>> measured_;
};

}  // namespace recperf::bench
