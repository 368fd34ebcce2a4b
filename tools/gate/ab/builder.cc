#include "tools/gate/ab/builder.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/user_files.h"

namespace recperf::lockstep {
namespace {

namespace fs = std::filesystem;

fs::path FindWorkspace() {
  if (const char* folder = std::getenv("BUILD_WORKSPACE_DIRECTORY")) return folder;
  for (fs::path folder = fs::canonical(UserPath("."));; folder = folder.parent_path()) {
    if (fs::exists(folder / "tools/bazel")) return folder;
    if (!folder.has_relative_path()) break;
  }
  throw InputError(
      "to build with --against, --bisect or --libtorch, run inside a workspace that has "
      "tools/bazel; "
      "for Python, name the script");
}

fs::path PathOfTarget(const std::string& target) {
  if (!target.starts_with("//") || target.find("...") != std::string::npos) {
    throw InputError(StrFormat("--target {} is not one label such as //bench:suite", target));
  }
  const size_t colon = target.find(':');
  if (colon != std::string::npos) {
    return fs::path(target.substr(2, colon - 2)) / target.substr(colon + 1);
  }
  const fs::path package = target.substr(2);
  return package / package.filename();
}

}  // namespace

Builder::Builder(std::string target, std::vector<std::string> flags, fs::path scratch)
    : target_(std::move(target)),
      target_path_(PathOfTarget(target_)),
      flags_(std::move(flags)),
      scratch_(std::move(scratch)),
      workspace_(FindWorkspace()) {}

Program Builder::Build(process::Command command, int side, bool own_output,
                       std::string title) const {
  std::cerr << StrFormat("ab: building {}: {}\n", kSideNames[side], Printable(title));
  const std::string prefix = scratch_ / StrFormat("{}-", side);
  std::vector<std::string>& arguments = command.arguments;
  arguments = {command.folder / "tools/bazel"};
  if (own_output) arguments.push_back(StrFormat("--output_base={}output", prefix));
  arguments.emplace_back("build");
  arguments.insert(arguments.end(), flags_.begin(), flags_.end());
  arguments.insert(arguments.end(), {"--symlink_prefix=" + prefix,
                                     "--experimental_convenience_symlinks=normal", "--", target_});
  // A Bazel server that this starts ends with it; one that already ran is left alone.
  const process::Exit exit = *process::Child(command).Wait(process::Deadline::max());
  if (!exit.Ok()) {
    throw InputError(StrFormat("cannot build {}: tools/bazel {}", title, exit.Describe()));
  }
  std::error_code error;
  const fs::path binary = fs::canonical(fs::path(prefix + "bin") / target_path_, error);
  if (error) throw InputError(StrFormat("building {} made no program of that name", title));
  return {binary, std::move(title)};
}

Program Builder::BuildCommit(const Repository& repository, const Commit& commit, int side) const {
  process::Command command =
      CommandIn((repository.CheckOut(commit, side) / fs::relative(workspace_, repository.top()))
                    .lexically_normal());
  if (!fs::exists(command.folder / "tools/bazel")) {
    throw InputError(StrFormat("the commit {} has no tools/bazel", commit.name));
  }
  // Both sides must be built with the user's own settings.
  std::error_code absent;
  fs::copy_file(workspace_ / "user.bazelrc", command.folder / "user.bazelrc", absent);
  // Under `bazel run` we inherit the environment that tools/bazel chose, which it marks as
  // complete. Only one that the user chose should override that commit's pins.
  const char* prefix = std::getenv("RECPERF_PREFIX");
  if (prefix != nullptr && fs::exists(fs::path(prefix) / ".complete")) {
    command.environment["RECPERF_PREFIX"] = std::nullopt;
  }
  return Build(command, side, true, StrFormat("{} at {}", target_, commit.Title()));
}

Program Builder::BuildWorkTree() const {
  return Build(CommandIn(workspace_), kNew, false, target_ + " in the work tree");
}

std::array<Program, 2> Builder::BuildAgainst(const std::array<fs::path, 2>& libtorch) const {
  // Both now, rather than the second after a long build of the first.
  for (const fs::path& folder : libtorch) {
    if (fs::exists(folder / "lib/libtorch_cpu.so")) continue;
    throw InputError(
        StrFormat("{} lacks lib/libtorch_cpu.so; name an unpacked libtorch, or the "
                  "torch folder of a pip install",
                  folder.string()));
  }
  std::array<Program, 2> programs;
  for (const int side : kSides) {
    process::Command command = CommandIn(workspace_);
    command.environment["LIBTORCH_ROOT"] = libtorch[side];
    programs[side] =
        Build(command, side, true, StrFormat("{} against {}", target_, libtorch[side].string()));
  }
  return programs;
}

}  // namespace recperf::lockstep
