#include "lib/tbe/checkpoint_text.h"

#include <iomanip>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/tbe/names.h"

namespace recperf::internal {
namespace {

constexpr char kHeader[] = "recperf-tbe 1";

std::string Settings(const TbeConfig& config, bool offloading) {
  const OptimizerConfig& optimizer = config.optimizer;
  std::ostringstream text;
  text << StrFormat("seed {}\ninit {} {}\noptimizer {}", config.seed, config.init_lower,
                    config.init_upper, Name(optimizer.kind));
  if (IsAdam(optimizer.kind)) {
    text << StrFormat(" momentum1 {} momentum2 {}", Name(optimizer.momentum1_precision),
                      Name(optimizer.momentum2_precision));
  }
  text << StrFormat("\noffloading {}\ntables {}\n", offloading, config.tables.size());
  for (const TableConfig& table : config.tables) {
    text << StrFormat("table rows {} dim {} {} name ", table.rows, table.dim, Name(table.precision))
         << std::quoted(table.name) << '\n';
  }
  return text.str();
}

}  // namespace

std::string CheckpointText(const TbeConfig& config, bool offloading, int64_t steps) {
  return StrFormat("{}\nsteps {}\n{}", kHeader, steps, Settings(config, offloading));
}

int64_t StepsOfCheckpoint(const std::string& text, const TbeConfig& config, bool offloading) {
  std::istringstream stored(text);
  std::string line;
  std::getline(stored, line);
  if (line != kHeader) {
    throw InputError(StrFormat(
        "the store's checkpoint starts with '{:.40}', but this recperf reads '{}'", line, kHeader));
  }
  int64_t steps = 0;
  if (!(stored >> line >> steps >> std::ws) || line != "steps" || steps < 0)
    throw IoError("the store's checkpoint is damaged: it has no step count");
  std::istringstream wanted(Settings(config, offloading));
  for (std::string setting; std::getline(wanted, setting);) {
    if (!std::getline(stored, line))
      throw IoError("the store's checkpoint is damaged: its settings are cut off");
    if (line != setting) {
      throw InputError(
          StrFormat("the store was made with '{}', but is being opened with '{}'", line, setting));
    }
  }
  return steps;
}

}  // namespace recperf::internal
