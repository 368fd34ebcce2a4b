// Builds the two sides for --against and --libtorch. The user's files, links and .git stay as they
// are: checkouts and extra output go to the scratch folder. Methods throw InputError.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lib/support/process/child.h"
#include "tools/gate/ab/options.h"

namespace recperf::lockstep {

class Builder {
 public:
  // Finds the workspace that the user is in. `flags` go to each `bazel build`.
  Builder(std::string target, std::vector<std::string> flags, std::filesystem::path scratch);

  // That commit, with its own tools/bazel and toolchain pins.
  Program BuildCommit(const std::string& reference) const;
  // The work tree as it is, reusing its usual Bazel output.
  Program BuildWorkTree() const;
  // The work tree against other libtorch folders.
  std::array<Program, 2> BuildAgainst(const std::array<std::filesystem::path, 2>& libtorch) const;

 private:
  // Returns the output without its last newline.
  std::string Git(const std::filesystem::path& folder, std::vector<std::string> arguments,
                  const std::string& purpose) const;
  Program Build(process::Command command, int side, bool own_output, std::string title) const;

  std::string target_;
  std::filesystem::path target_path_;  // Below bazel-bin.
  std::vector<std::string> flags_;
  std::filesystem::path scratch_;
  std::filesystem::path workspace_;
};

}  // namespace recperf::lockstep
