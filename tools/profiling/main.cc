// Runs benchmarks or any program under nsys, and prints their time by NVTX range. See
// docs/profiling.md.

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/flags.h"
#include "lib/support/process/wait.h"
#include "lib/support/scratch_folder.h"
#include "lib/support/shipped_files.h"
#include "lib/support/user_files.h"
#include "tools/profiling/find_nsys.h"
#include "tools/profiling/range_tree.h"
#include "tools/profiling/report_files.h"
#include "tools/profiling/session.h"

namespace recperf::profiling {
namespace {

namespace fs = std::filesystem;

bool HasFlag(const std::vector<std::string>& arguments, const std::string& name) {
  return std::ranges::any_of(arguments, [&](const std::string& argument) {
    return argument == name || argument.starts_with(name + "=");
  });
}

// Returns whether every benchmark was profiled or skipped, and at least one profiled.
bool ProfileRows(const Nsys& nsys, const SessionOptions& options,
                 const std::vector<std::string>& rows, const std::vector<fs::path>& paths) {
  std::set<std::string> warned;
  size_t profiled = 0;
  size_t skipped = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string count = rows.size() > 1 ? StrFormat(" ({} of {})", i + 1, rows.size()) : "";
    std::cout << (i > 0 ? "\n" : "") << Printable(rows[i]) << count << '\n' << std::flush;
    try {
      const Capture capture = CaptureRow(nsys, options, rows[i]);
      if (capture.skipped) {
        std::cout << "skipped: " << Printable(*capture.skipped) << '\n';
        ++skipped;
        continue;
      }
      for (const std::string& warning : capture.warnings) {
        if (warned.insert(warning).second) std::cerr << "WARNING: " << Printable(warning) << '\n';
      }
      const bool replaces = fs::exists(paths[i]);
      SaveReport(capture.report, paths[i]);
      std::cout << (replaces ? "replaced " : "wrote ") << Printable(paths[i].string()) << '\n'
                << std::flush;
      std::cout << RenderRangeTable(ReadReport(nsys, options, capture.report), options.gpu);
      ++profiled;
    } catch (const std::exception& error) {
      std::cout << "FAILED: " << Printable(error.what()) << '\n';
    }
  }
  if (skipped == rows.size()) std::cerr << "profile: every benchmark was skipped\n";
  return profiled > 0 && profiled + skipped == rows.size();
}

int PrintReport(const Nsys& nsys, const SessionOptions& options, const fs::path& report) {
  const RangeTree tree = ReadAnyReport(nsys, options, report);
  std::cout << (tree.empty()
                    ? "The report holds no NVTX range. Open it in Nsight Systems, or mark your "
                      "code with bench.range or RECPERF_RANGE.\n"
                    : RenderRangeTable(tree, HasGpuWork(tree)));
  return 0;
}

int ProfileProgram(const Nsys& nsys, const SessionOptions& options,
                   const std::vector<std::string>& command, const fs::path& path) {
  const ProgramCapture capture = CaptureProgram(nsys, options, command);
  SaveReport(capture.report, path);
  std::cout << "wrote " << Printable(path.string()) << '\n' << std::flush;
  PrintReport(nsys, options, capture.report);
  if (capture.exit.Ok()) return 0;
  std::cerr << "profile: the program " << capture.exit.Describe() << '\n';
  return 1;
}

// Takes `-- COMMAND...` off the arguments.
std::vector<std::string> TakeCommand(int& argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  if (dashes + 1 >= end || dashes[1][0] == '-') return {};
  argc = static_cast<int>(dashes - argv);
  std::vector<std::string> command(dashes + 1, end);
  const fs::path program = UserProgram(command[0]);
  if (!fs::is_regular_file(program) || access(program.c_str(), X_OK) != 0)
    throw InputError(Quoted(command[0]) +
                     " is not a program; for a script, put its interpreter first");
  command[0] = program;
  return command;
}

int Main(int argc, char** argv) {
  const std::vector<std::string> command = TakeCommand(argc, argv);
  SessionOptions options;
  fs::path output = UserPath("./").lexically_normal();
  fs::path binary = Runfiles() / "bench/suite";
  std::string side = "all";
  std::string device = "cpu";
  double seconds = 0.5;
  bool install = false;
  Flags flags("profile",
              "Runs benchmarks or any program under nsys, and prints the time by NVTX range.");
  flags.Add("-o,--output", &output,
            "The .nsys-rep, or a folder; by default one named after the benchmark, in this folder");
  flags.Add("--side", &side, "The side to run").OneOf({"all", "ours", "baseline", "ceiling"});
  flags
      .Add("--seconds", &seconds,
           "How long to capture each benchmark; a COMMAND is ended after so long")
      .InRange(0.001, 3600);
  flags.Add("--binary", &binary, "A benchmark binary; by default the suite");
  flags.Add("--device", &device, "cpu, or cuda[:N], which also traces CUDA");
  flags.Add("--nsys-flag", &options.nsys_flags,
            "For nsys profile, as in --nsys-flag=--sample=process-tree; may repeat");
  flags.Add("--install-nsys", &install, "If there is no nsys, install it without asking (1.3 GB)");
  flags.SetExample("--benchmark_filter=gather/merge/many_small --side ours");
  flags.SetFooter(
      "profile -- COMMAND...   profiles any program, with all its processes\n"
      "profile FILE.nsys-rep   reads an existing report\n"
      "Other flags go to the benchmark, among them:\n"
      "  --benchmark_filter=REGEX --benchmark_list_tests --preset=full --threads=N\n"
      "  --perfetto-out=FILE, which writes a trace for Perfetto instead, with no nsys");
  flags.KeepUnknown();
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;

  const std::vector<std::string> rest = flags.Rest();
  if (HasFlag(rest, "--benchmark_out")) {
    throw InputError("times under a profiler are not fit to compare; drop --benchmark_out");
  }
  if (HasFlag(rest, "--capture")) throw InputError("give the capture's length with --seconds");
  if (output.empty()) throw InputError("-o needs a file or folder");
  process::CatchInterrupts();
  const ScratchFolder scratch(std::filesystem::temp_directory_path(),
                              ScratchFolder::Cleanup::kJanitor);
  options.scratch = scratch.path();
  const auto nsys = [&] {
    return FindNsys(Runfiles() / "tools/toolchain/env.sh", install, scratch.path());
  };
  if (!command.empty()) {
    if (!rest.empty())
      throw InputError(Quoted(rest[0]) + " is no flag of ours; put it after the program");
    options.gpu =
        flags.Given("--device") ? device.starts_with("cuda") : fs::exists("/dev/nvidiactl");
    if (flags.Given("--seconds"))
      options.nsys_flags.push_back(StrFormat("--duration={}", std::llround(std::ceil(seconds))));
    const fs::path path = ReportPaths(output, {fs::path(command[0]).filename()})[0];
    return ProfileProgram(nsys(), options, command, path);
  }
  if (!rest.empty() && !rest[0].starts_with('-')) {
    if (rest.size() > 1 || !IsReport(UserPath(rest[0]))) {
      throw InputError(Quoted(rest[0]) +
                       " is not one nsys report; to profile a program, put -- before it");
    }
    return PrintReport(nsys(), options, UserPath(rest[0]));
  }

  if (!fs::is_regular_file(binary) || access(binary.c_str(), X_OK) != 0) {
    throw InputError(binary.string() + " is not a program; name a benchmark with --binary");
  }
  options.gpu = device.starts_with("cuda") || HasFlag(rest, "--sources");
  options.benchmark = {binary, StrFormat("--capture={}", seconds), "--side=" + side,
                       "--device=" + device};
  options.benchmark.insert(options.benchmark.end(), rest.begin(), rest.end());
  if (HasFlag(rest, "--perfetto-out")) {
    const process::Exit exit = *process::Child({options.benchmark}).Wait(process::Deadline::max());
    return exit.signal == 0 ? exit.code : 1;
  }
  const std::vector<std::string> rows = ListRows(options);
  if (HasFlag(rest, "--benchmark_list_tests")) {
    for (const std::string& row : rows) std::cout << Printable(row) << '\n';
    return 0;
  }
  const std::vector<fs::path> paths = ReportPaths(output, rows);
  return ProfileRows(nsys(), options, rows, paths) ? 0 : 1;
}

}  // namespace
}  // namespace recperf::profiling

int main(int argc, char** argv) {
  try {
    return recperf::profiling::Main(argc, argv);
  } catch (const recperf::process::Interrupted& interrupted) {
    std::signal(interrupted.signal, SIG_DFL);
    std::raise(interrupted.signal);
  } catch (const std::exception& error) {
    std::cerr << "profile: " << recperf::Printable(error.what()) << '\n';
  }
  return 2;
}
