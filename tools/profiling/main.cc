// Runs benchmarks under nsys and prints their time by NVTX range. See docs/profiling.md.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/flags.h"
#include "lib/support/process/wait.h"
#include "lib/support/scratch_folder.h"
#include "lib/support/user_files.h"
#include "tools/profiling/find_nsys.h"
#include "tools/profiling/range_tree.h"
#include "tools/profiling/report_files.h"
#include "tools/profiling/session.h"

namespace recperf::profiling {
namespace {

namespace fs = std::filesystem;

// The folder that mirrors the workspace, under `bazel run`, in a test or beside the built binary.
fs::path Runfiles() {
  const char* given = std::getenv("RUNFILES_DIR");
  const fs::path own = fs::read_symlink("/proc/self/exe") += ".runfiles";
  const fs::path root = given != nullptr && !fs::exists(own) ? fs::path(given) : own;
  // Under Bzlmod the folder's name is Bazel's choice.
  std::error_code no_runfiles;
  for (const fs::path& repository : fs::directory_iterator(root, no_runfiles)) {
    if (fs::exists(repository / "tools/toolchain/pins/nsys.txt", no_runfiles)) return repository;
  }
  return root / "recperf";
}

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

int Main(int argc, char** argv) {
  SessionOptions options;
  fs::path output = UserPath("./").lexically_normal();
  fs::path binary = Runfiles() / "bench/suite";
  std::string side = "all";
  std::string device = "cpu";
  double seconds = 0.5;
  bool install = false;
  Flags flags("profile", "Runs benchmarks under nsys and prints their time by NVTX range.");
  flags.Add("-o,--output", &output,
            "The .nsys-rep, or a folder; by default one named after the benchmark, in this folder");
  flags.Add("--side", &side, "The side to run").OneOf({"all", "ours", "baseline", "ceiling"});
  flags.Add("--seconds", &seconds, "How long to capture each benchmark").InRange(0.001, 3600);
  flags.Add("--binary", &binary, "A benchmark binary; by default the suite");
  flags.Add("--device", &device, "cpu, or cuda[:N], which also traces CUDA");
  flags.Add("--nsys-flag", &options.nsys_flags,
            "For nsys profile, as in --nsys-flag=--sample=process-tree; may repeat");
  flags.Add("--install-nsys", &install, "If there is no nsys, install it without asking (1.3 GB)");
  flags.SetExample("--benchmark_filter=gather/merge/many_small --side ours");
  flags.SetFooter(
      "Other flags go to the benchmark, among them:\n"
      "  --benchmark_filter=REGEX --benchmark_list_tests --preset=full --threads=N");
  flags.KeepUnknown();
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;

  const std::vector<std::string> rest = flags.Rest();
  if (HasFlag(rest, "--benchmark_out")) {
    throw InputError("times under a profiler are not fit to compare; drop --benchmark_out");
  }
  if (HasFlag(rest, "--capture")) throw InputError("give the capture's length with --seconds");
  if (output.empty()) throw InputError("-o needs a file or folder");
  if (!fs::is_regular_file(binary) || access(binary.c_str(), X_OK) != 0) {
    throw InputError(binary.string() + " is not a program; name a benchmark with --binary");
  }
  options.gpu = device.starts_with("cuda") || HasFlag(rest, "--sources");
  options.benchmark = {binary, StrFormat("--capture={}", seconds), "--side=" + side,
                       "--device=" + device};
  options.benchmark.insert(options.benchmark.end(), rest.begin(), rest.end());

  process::CatchInterrupts();
  const ScratchFolder scratch(std::filesystem::temp_directory_path(),
                              ScratchFolder::Cleanup::kJanitor);
  options.scratch = scratch.path();
  const std::vector<std::string> rows = ListRows(options);
  if (HasFlag(rest, "--benchmark_list_tests")) {
    for (const std::string& row : rows) std::cout << Printable(row) << '\n';
    return 0;
  }
  const std::vector<fs::path> paths = ReportPaths(output, rows);
  const Nsys nsys = FindNsys(Runfiles() / "tools/toolchain/env.sh", install, scratch.path());
  return ProfileRows(nsys, options, rows, paths) ? 0 : 1;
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
