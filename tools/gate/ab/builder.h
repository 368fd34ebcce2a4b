// Builds the two sides with Bazel. The user's files, links and .git stay as they
// are: checkouts and extra output go to the scratch folder. Methods throw InputError.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lib/support/process/child.h"
#include "tools/gate/ab/options.h"
#include "tools/gate/ab/repository.h"

namespace recperf::lockstep {

class Builder {
 public:
  // Finds the workspace that the user is in. `flags` go to each `bazel build`.
  Builder(std::string target, std::vector<std::string> flags, std::filesystem::path scratch);

  const std::filesystem::path& workspace() const { return workspace_; }

  // That commit, with its own tools/bazel and toolchain pins.
  Program BuildCommit(const Repository& repository, const Commit& commit, int side) const;
  // The work tree as it is, reusing its usual Bazel output.
  Program BuildWorkTree() const;
  // The work tree against other libtorch folders.
  std::array<Program, 2> BuildAgainst(const std::array<std::filesystem::path, 2>& libtorch) const;

 private:
  Program Build(process::Command command, int side, bool own_output, std::string title) const;

  std::string target_;
  std::filesystem::path target_path_;  // Below bazel-bin.
  std::vector<std::string> flags_;
  std::filesystem::path scratch_;
  std::filesystem::path workspace_;
};

}  // namespace recperf::lockstep
