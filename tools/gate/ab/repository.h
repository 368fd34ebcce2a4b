// The user's Git repository, which is only ever read. Commits are checked out in the scratch
// folder. Methods throw InputError.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lib/support/process/child.h"

namespace recperf::lockstep {

struct Commit {
  std::string hash;
  std::string name;  // as the user typed it, or else the subject

  std::string Title() const { return name + " (" + hash.substr(0, 12) + ")"; }
};

// For a command that runs in `folder`, and knows nothing of a Git hook that we may be in.
process::Command CommandIn(const std::filesystem::path& folder);

class Repository {
 public:
  // The one that holds `folder`.
  Repository(const std::filesystem::path& folder, std::filesystem::path scratch);

  const std::filesystem::path& top() const { return top_; }

  Commit Find(const std::string& reference) const;
  // Those after `good` up to `bad`, by first parents, the oldest first.
  std::vector<Commit> Between(const Commit& good, const Commit& bad) const;
  bool IsMerge(const Commit& commit) const;

  // Returns the top of the checkout. It replaces the one that was in this slot.
  std::filesystem::path CheckOut(const Commit& commit, int slot) const;

 private:
  std::vector<std::string> Git(const std::filesystem::path& folder,
                               std::vector<std::string> arguments,
                               const std::string& purpose) const;

  std::filesystem::path scratch_;
  std::filesystem::path top_;
};

}  // namespace recperf::lockstep
