// The metadata of an SSD TBE's checkpoint. Format version 1 is text: "recperf-tbe 1", "steps N",
// then the settings that give the rows their meaning, a line each. Needs no libtorch.

#pragma once

#include <cstdint>
#include <string>

#include "lib/tbe/config.h"

namespace recperf::internal {

std::string CheckpointText(const TbeConfig& config, bool offloading, int64_t steps);

// Throws InputError, naming the setting, if the checkpoint was made with other ones.
int64_t StepsOfCheckpoint(const std::string& text, const TbeConfig& config, bool offloading);

}  // namespace recperf::internal
