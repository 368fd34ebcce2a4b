#include <algorithm>
#include <csignal>
#include <exception>
#include <iostream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/flags.h"
#include "lib/support/process/wait.h"
#include "lib/support/scratch_folder.h"
#include "tools/gate/ab/sources.h"
#include "tools/gate/verdict/gate_flags.h"

namespace recperf::lockstep {
namespace {

void AddFlags(Flags* flags, Options* options) {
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
      "Flags after -- go to both programs.\n"
      "Exit codes: 0 pass, 1 regression, new failure or lost benchmark, 2 unusable input,\n"
      "3 inconclusive or not comparable.");
}

int Main(int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  const std::vector<std::string> for_both(std::min(dashes + 1, end), end);
  Options options;
  Flags flags("ab", "Runs two builds of a benchmark side by side and says whether NEW is slower.");
  Sources sources(&flags);
  AddFlags(&flags, &options);
  verdict::GateFlags gate(&flags);
  if (const auto exit_code = flags.Parse(static_cast<int>(dashes - argv), argv)) return *exit_code;

  // Whatever can be refused is refused before the builds.
  gate.CheckOutputs(sources.Check());
  options.threshold = gate.Threshold();
  options.rules = gate.Rules();
  const verdict::RowFilter valid_filter(options.rules.filter);
  if (std::ranges::any_of(for_both,
                          [](const auto& f) { return f.starts_with("--benchmark_filter"); })) {
    throw InputError("give --benchmark_filter before the --");
  }

  process::CatchInterrupts();
  const ScratchFolder scratch(std::filesystem::temp_directory_path(),
                              ScratchFolder::Cleanup::kJanitor);
  options.scratch = scratch.path();
  for (Program& program : options.programs)
    program.arguments.insert(program.arguments.begin(), for_both.begin(), for_both.end());
  return gate.Report(sources.Compare(options));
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
