#pragma once

#include "tests/support/run_program.h"

namespace recperf {

// The start of a command that runs ab in simulated time.
inline std::vector<std::string> AbCommand() {
  return {"env",
          "LD_PRELOAD=" +
              std::filesystem::absolute("tests/tools/gate/ab/libsimulated_clock.so").string(),
          std::filesystem::absolute("tools/ab")};
}

// Runs ab on one binary with different arguments for the two sides.
inline Outcome RunAb(const std::string& binary, const std::vector<std::string>& base,
                     const std::vector<std::string>& next,
                     const std::vector<std::string>& flags = {}) {
  std::vector<std::string> command = AbCommand();
  command.insert(command.end(), {binary, binary});
  for (const std::string& argument : base) command.push_back("--base-arg=" + argument);
  for (const std::string& argument : next) command.push_back("--new-arg=" + argument);
  command.insert(command.end(), flags.begin(), flags.end());
  return RunProgram(command);
}

}  // namespace recperf
