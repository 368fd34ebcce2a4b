#include "tools/gate/ab/sources.h"

#include <algorithm>
#include <optional>

#include "lib/core/error.h"
#include "lib/support/shipped_files.h"
#include "lib/support/user_files.h"
#include "tools/gate/ab/ab.h"
#include "tools/gate/ab/bisect.h"
#include "tools/gate/ab/builder.h"
#include "tools/gate/ab/python_script.h"

namespace recperf::lockstep {
namespace {

namespace fs = std::filesystem;

bool IsScript(const fs::path& file) { return file.extension() == ".py"; }

Program WithArguments(Program program, const Program& asked) {
  program.arguments.insert(program.arguments.end(), asked.arguments.begin(), asked.arguments.end());
  for (const std::string& argument : asked.arguments) program.title += " " + argument;
  return program;
}

}  // namespace

Sources::Sources(Flags* flags) {
  flags->Add("PROGRAMS", &typed_files_,
             "BASE and NEW: binaries, by path or from PATH, or Python scripts. With --against or "
             "--bisect, one script of your repository");
  flags->Add("--against", &against_, "Take this Git commit as BASE, the work tree as NEW");
  flags->Add("--bisect", &bisect_, "Find the first slower commit from GOOD to BAD").Takes(2);
  flags->Add("--libtorch", &libtorch_, "Build the work tree against OLD and NEW").Takes(2);
  flags->Add("--upstream-only", &upstream_only_,
             "Compare the FBGEMM and TorchRec of --base-python and --new-python");
  flags->Add("--base-python", &pythons_[kBase],
             "The Python for BASE's script; by default recperf's");
  flags->Add("--new-python", &pythons_[kNew], "The same for NEW's");
  flags->Add("--target", &target_,
             "The Bazel target to build; by default the suite, or for --libtorch with no filter "
             "the wrappers' benchmarks");
  flags->Add("--build-arg", &build_flags_, "A flag for both builds");
}

bool Sources::HasScript() const { return std::ranges::any_of(files_, IsScript); }

std::vector<fs::path> Sources::Check() {
  for (const std::string& typed : typed_files_) files_.push_back(UserProgram(typed));
  const bool commits = !against_.empty() || !bisect_.empty();
  const int ways = static_cast<int>(!against_.empty()) + static_cast<int>(bisect_.size() / 2) +
                   static_cast<int>(libtorch_.size() / 2) + static_cast<int>(upstream_only_);
  const size_t wanted = ways == 0 ? 2 : commits && HasScript() ? 1 : 0;
  if (ways > 1 || files_.size() != wanted) {
    throw InputError(
        "give BASE_BINARY NEW_BINARY, or BASE.py NEW.py, or --against GIT_REF [SCRIPT.py], or "
        "--bisect GOOD BAD [SCRIPT.py], or --libtorch OLD NEW, or --upstream-only");
  }
  if ((!files_.empty() || upstream_only_) && (!target_.empty() || !build_flags_.empty()))
    throw InputError(
        "--target and --build-arg go with --against, --bisect or --libtorch, and no script");
  for (const int side : kSides) {
    const bool runs_python =
        upstream_only_ || (!files_.empty() && IsScript(files_[side % files_.size()]));
    if (!pythons_[side].empty() && !runs_python)
      throw InputError("--base-python and --new-python go with a script whose name ends in .py");
  }
  if (!bisect_.empty() && pythons_[kBase] != pythons_[kNew])
    throw InputError("--bisect needs the same --base-python and --new-python");
  for (const fs::path& file : files_) {
    if (!fs::exists(file)) throw InputError(file.string() + " does not exist");
  }
  return files_;
}

std::string Sources::Target(const Options& options) const {
  if (!target_.empty()) return target_;
  return !libtorch_.empty() && options.rules.filter.empty() ? "//bench:wrappers" : "//bench:suite";
}

verdict::Comparison Sources::CompareCommits(Options options) const {
  std::optional<Builder> builder;
  if (!HasScript()) builder.emplace(Target(options), build_flags_, options.scratch);
  const Repository repository(
      builder ? builder->workspace() : fs::canonical(files_[0]).parent_path(), options.scratch);
  const auto python = [&](int side) { return Interpreter(pythons_[side], options.scratch); };
  const BuildCommit build = [&, asked = options.programs](const Commit& commit, int side) {
    return WithArguments(builder ? builder->BuildCommit(repository, commit, side)
                                 : python(side).RunningAt(files_[0], repository, commit, side),
                         asked[side]);
  };
  if (!bisect_.empty())
    return Bisect(options, repository, repository.Find(bisect_[0]), repository.Find(bisect_[1]),
                  build);

  options.programs[kBase] = build(repository.Find(against_), kBase);
  Program next = builder ? builder->BuildWorkTree() : python(kNew).Running(files_[0]);
  next.environment["PYTHONDONTWRITEBYTECODE"] = "1";  // the work tree stays as it is
  options.programs[kNew] = WithArguments(next, options.programs[kNew]);
  return RunAb(options);
}

verdict::Comparison Sources::Compare(Options options) const {
  if (!against_.empty() || !bisect_.empty()) return CompareCommits(options);
  std::array<Program, 2> programs;
  if (!libtorch_.empty()) {
    options.judge_baselines = true;
    programs = Builder(Target(options), build_flags_, options.scratch)
                   .BuildAgainst({libtorch_[kBase], libtorch_[kNew]});
  }
  for (const int side : kSides) {
    Program& program = programs[side];
    if (upstream_only_) {
      program = Interpreter(pythons_[side], options.scratch)
                    .Running(ShippedPython("bench/peers/installed.py"));
      program.arguments = {"--upstream-only"};
      program.title = "FBGEMM and TorchRec in " + program.interpreter.string();
    } else if (!files_.empty()) {
      program = IsScript(files_[side])
                    ? Interpreter(pythons_[side], options.scratch).Running(files_[side])
                    : Program{files_[side], files_[side]};
    }
    options.programs[side] = WithArguments(program, options.programs[side]);
  }
  return RunAb(options);
}

}  // namespace recperf::lockstep
