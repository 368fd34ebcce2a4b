// The part of an optimizer's settings that changes from step to step. A GPU works it out itself, so
// that a CUDA graph does not freeze it.

#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.h"
#include "kernels/tbe_args.h"

namespace recperf::kernels {

struct Progress {
  int64_t steps;  // updates so far
  float learning_rate;
};

struct OptimizerRule {
  Optimizer fixed;  // without learning_rate, unbias2, keep and step
  float decoupled_decay;
  bool adam;

  // For the update that comes next.
  RECPERF_HOST_DEVICE Optimizer At(Progress progress) const {
    Optimizer optimizer = fixed;
    optimizer.learning_rate = progress.learning_rate;
    optimizer.keep = 1 - progress.learning_rate * decoupled_decay;
    optimizer.step = progress.steps;
    if (adam) {
      const auto unbias = [&](double beta) {
        return 1 / (1 - std::pow(beta, static_cast<double>(progress.steps) + 1));
      };
      optimizer.learning_rate = static_cast<float>(progress.learning_rate * unbias(fixed.beta1));
      optimizer.unbias2 = static_cast<float>(unbias(fixed.beta2));
    }
    return optimizer;
  }
};

}  // namespace recperf::kernels
