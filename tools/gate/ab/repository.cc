#include "tools/gate/ab/repository.h"

#include <fstream>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::lockstep {

namespace fs = std::filesystem;

process::Command CommandIn(const fs::path& folder) {
  process::Command command{.folder = folder};
  // Inside a Git hook these would turn our checkout's commands on the user's repository.
  for (const char* name :
       {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}) {
    command.environment[name] = std::nullopt;
  }
  return command;
}

Repository::Repository(const fs::path& folder, fs::path scratch)
    : scratch_(std::move(scratch)),
      top_(
          Git(folder, {"rev-parse", "--show-toplevel"}, "find the repository of " + folder.string())
              .at(0)) {}

std::vector<std::string> Repository::Git(const fs::path& folder, std::vector<std::string> arguments,
                                         const std::string& purpose) const {
  process::Command command = CommandIn(folder);
  command.arguments = std::move(arguments);
  command.arguments.insert(command.arguments.begin(), {"git", "-c", "core.hooksPath=/dev/null"});
  command.out = scratch_ / "git.out";
  command.err = scratch_ / "git.err";
  if (!process::Child(command).Wait(process::Deadline::max())->Ok()) {
    throw InputError(StrFormat("cannot {}: {}", purpose, process::LastOutput(command.err)));
  }
  std::vector<std::string> lines;
  std::ifstream out(command.out);
  for (std::string line; std::getline(out, line);) lines.push_back(line);
  return lines;
}

Commit Repository::Find(const std::string& reference) const {
  return {Git(top_, {"rev-parse", "--verify", "--end-of-options", reference + "^{commit}"},
              StrFormat("find the commit '{}' (in a shallow clone, fetch it first)", reference))
              .at(0),
          reference};
}

std::vector<Commit> Repository::Between(const Commit& good, const Commit& bad) const {
  const std::string purpose = StrFormat("list the commits from {} to {}", good.name, bad.name);
  if (good.hash == bad.hash ||
      !Git(top_, {"rev-list", "-1", bad.hash + ".." + good.hash}, purpose).empty()) {
    throw InputError(StrFormat("GOOD ({}) must be an ancestor of BAD ({})", good.name, bad.name));
  }
  std::vector<Commit> commits;
  for (const std::string& line : Git(top_,
                                     {"log", "--first-parent", "--reverse", "--no-show-signature",
                                      "--format=%H %s", good.hash + ".." + bad.hash},
                                     purpose)) {
    commits.push_back({line.substr(0, bad.hash.size()), Quoted(line.substr(bad.hash.size() + 1))});
  }
  return commits;
}

bool Repository::IsMerge(const Commit& commit) const {
  return Git(top_, {"rev-parse", commit.hash + "^@"}, "find a commit's parents").size() > 1;
}

fs::path Repository::CheckOut(const Commit& commit, int slot) const {
  const std::string purpose = "check out " + commit.name;
  const std::string hash = Git(top_, {"rev-parse", "--show-object-format"}, purpose).at(0);
  // Unlike `git worktree`, a fetch only reads the user's repository.
  fs::path checkout = scratch_ / StrFormat("checkout-{}", slot);
  Git(scratch_, {"init", "--quiet", "--object-format=" + hash, checkout}, purpose);
  Git(checkout, {"-c", "protocol.version=2", "fetch", "--quiet", "--depth=1", top_, commit.hash},
      purpose);
  Git(checkout, {"checkout", "--quiet", "--force", "--detach", commit.hash}, purpose);
  Git(checkout, {"clean", "--quiet", "-ffdx"}, purpose);
  return checkout;
}

}  // namespace recperf::lockstep
