#include <algorithm>
#include <csignal>
#include <exception>
#include <iostream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/flags.h"
#include "lib/support/scratch_folder.h"
#include "lib/support/user_files.h"
#include "tools/gate/ab/ab.h"
#include "tools/gate/ab/builder.h"
#include "tools/gate/verdict/gate_flags.h"

namespace recperf::lockstep {
namespace {

namespace fs = std::filesystem;

// Where the two programs come from.
struct Sources {
  std::vector<std::string> typed_binaries;
  std::vector<fs::path> binaries;
  std::string against;
  std::vector<fs::path> libtorch;
  std::string target;
  std::vector<std::string> build_flags;
};

void AddFlags(Flags* flags, Sources* sources, Options* options) {
  flags->Add("BINARIES", &sources->typed_binaries, "BASE_BINARY NEW_BINARY, by path or from PATH");
  flags->Add("--against", &sources->against, "Build this Git commit as BASE, the work tree as NEW");
  flags->Add("--libtorch", &sources->libtorch, "Build the work tree against OLD and NEW").Takes(2);
  flags->Add("--target", &sources->target,
             "The Bazel target to build; by default the suite, or for --libtorch with no filter "
             "the wrappers' benchmarks");
  flags->Add("--build-arg", &sources->build_flags, "A flag for both builds");
  flags->Add("--budget", &options->budget_seconds, "Seconds for measuring").InRange(0.1, 1e6);
  flags
      ->Add("--hang-timeout", &options->hang_seconds,
            "Seconds of unexplained silence that are a hang")
      .InRange(0.1, 1e6);
  flags->Add("--judge-baselines", &options->judge_baselines,
             "Also judge each benchmark's baseline, as --libtorch does");
  flags->Add("--base-arg", &options->programs[kBase].arguments, "A flag for BASE alone");
  flags->Add("--new-arg", &options->programs[kNew].arguments, "A flag for NEW alone");
  flags->SetExample("old/suite new/suite --benchmark_filter=^gather/ --threshold 5%");
  flags->SetFooter(
      "Flags after -- go to both binaries.\n"
      "Exit codes: 0 pass, 1 regression, new failure or lost benchmark, 2 unusable input,\n"
      "3 inconclusive or not comparable.");
}

void CheckSources(const Sources& sources) {
  const int given = static_cast<int>(!sources.binaries.empty()) +
                    static_cast<int>(!sources.against.empty()) +
                    static_cast<int>(!sources.libtorch.empty());
  if (given != 1 ||
      (sources.against.empty() && sources.binaries.size() + sources.libtorch.size() != 2)) {
    throw InputError("give BASE_BINARY NEW_BINARY, or --against GIT_REF, or --libtorch OLD NEW");
  }
  if (!sources.binaries.empty() && (!sources.target.empty() || !sources.build_flags.empty())) {
    throw InputError("--target and --build-arg go with --against or --libtorch");
  }
}

std::array<Program, 2> Obtain(const Sources& sources, const Options& options) {
  if (!sources.binaries.empty()) {
    return {Program{sources.binaries[kBase], sources.binaries[kBase]},
            Program{sources.binaries[kNew], sources.binaries[kNew]}};
  }
  const bool wrappers = !sources.libtorch.empty() && options.rules.filter.empty();
  const char* usual = wrappers ? "//bench:wrappers" : "//bench:suite";
  const Builder builder(sources.target.empty() ? usual : sources.target, sources.build_flags,
                        options.scratch);
  if (sources.against.empty()) {
    return builder.BuildAgainst({sources.libtorch[kBase], sources.libtorch[kNew]});
  }
  return {builder.BuildCommit(sources.against), builder.BuildWorkTree()};
}

int Main(int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  const std::vector<std::string> for_both(std::min(dashes + 1, end), end);
  Sources sources;
  Options options;
  Flags flags("ab", "Runs two builds of a benchmark side by side and says whether NEW is slower.");
  AddFlags(&flags, &sources, &options);
  verdict::GateFlags gate(&flags);
  if (const auto exit_code = flags.Parse(static_cast<int>(dashes - argv), argv)) return *exit_code;

  for (const std::string& typed : sources.typed_binaries)
    sources.binaries.push_back(UserProgram(typed));

  // Whatever can be refused is refused before the builds.
  CheckSources(sources);
  options.threshold = gate.Threshold();
  options.rules = gate.Rules();
  options.judge_baselines |= !sources.libtorch.empty();
  const verdict::RowFilter valid_filter(options.rules.filter);
  gate.CheckOutputs(sources.binaries);
  if (std::ranges::any_of(for_both,
                          [](const auto& f) { return f.starts_with("--benchmark_filter"); })) {
    throw InputError("give --benchmark_filter before the --");
  }

  process::CatchInterrupts();
  const ScratchFolder scratch(std::filesystem::temp_directory_path(),
                              ScratchFolder::Cleanup::kJanitor);
  options.scratch = scratch.path();
  const std::array<Program, 2> obtained = Obtain(sources, options);
  for (const int side : kSides) {
    Program& program = options.programs[side];
    program.binary = obtained[side].binary;
    program.title = obtained[side].title;
    program.arguments.insert(program.arguments.begin(), for_both.begin(), for_both.end());
    for (const std::string& argument : program.arguments) program.title += " " + argument;
  }
  return gate.Report(RunAb(options));
}

}  // namespace
}  // namespace recperf::lockstep

int main(int argc, char** argv) {
  try {
    return recperf::lockstep::Main(argc, argv);
  } catch (const recperf::process::Interrupted& interrupted) {
    // The children and the scratch folder are gone by now.
    std::signal(interrupted.signal, SIG_DFL);
    std::raise(interrupted.signal);
  } catch (const std::exception& error) {
    std::cerr << "ab: " << recperf::Printable(error.what()) << "\n";
  }
  return 2;
}
