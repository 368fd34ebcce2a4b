#include "lib/tbe/step_settings.h"

#include <algorithm>
#include <cmath>

namespace recperf::tbe_internal {

kernels::Optimizer StepSettings(const TbeConfig& config, int64_t steps) {
  const OptimizerConfig& o = config.optimizer;
  const bool adam = IsAdam(o.kind);
  const bool l2 =
      o.kind == OptimizerKind::kRowwiseAdagrad && o.weight_decay_mode == WeightDecayMode::kL2;
  // For SGD the two modes come to the same.
  const bool decoupled = adam || (!l2 && o.weight_decay_mode != WeightDecayMode::kNone);
  const auto unbias = [steps](double beta) {
    return 1 / (1 - std::pow(beta, static_cast<double>(steps) + 1));
  };
  const auto narrow = [](Precision precision) { return precision != Precision::kFloat32; };
  const bool rounds = narrow(o.momentum1_precision) || narrow(o.momentum2_precision) ||
                      std::ranges::any_of(config.tables, narrow, &TableConfig::precision);
  return {.kind = o.kind,
          .learning_rate =
              adam ? static_cast<float>(o.learning_rate * unbias(o.beta1)) : o.learning_rate,
          .eps = o.eps,
          .beta1 = o.beta1,
          .beta2 = o.beta2,
          .unbias2 = static_cast<float>(unbias(o.beta2)),
          .keep = decoupled ? 1 - o.learning_rate * o.weight_decay : 1,
          .l2 = l2 ? o.weight_decay : 0,
          .max_norm = o.max_norm,
          .max_gradient = o.gradient_clipping ? o.max_gradient : INFINITY,
          .stochastic_rounding = config.stochastic_rounding && rounds,
          .seed = config.seed,
          .step = steps};
}

}  // namespace recperf::tbe_internal
