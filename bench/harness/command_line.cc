#include "bench/harness/command_line.h"

#include <map>
#include <regex>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/user_files.h"

namespace recperf::bench {
namespace {

int ParseDevice(const std::string& device) {
  std::smatch match;
  if (device == "cpu") return -1;
  if (!std::regex_match(device, match, std::regex("cuda(:([0-9]{1,2}))?"))) {
    throw InputError(StrFormat("--device={} is not cpu, cuda or cuda:N", device));
  }
  return match[2].matched ? std::stoi(match[2]) : 0;
}

// Google Benchmark takes only --flag=value, and aborts on a bad time.
void TakeBenchmarkFlags(const std::vector<std::string>& args, CommandLine& line) {
  constexpr std::string_view kPrefix = "--benchmark_";
  for (size_t i = 0; i < args.size(); ++i) {
    std::string arg = args[i];
    if (!arg.starts_with(kPrefix) && !arg.starts_with("--v=")) {
      throw InputError(StrFormat("unknown argument '{}'. Run with --help for the flags.", arg));
    }
    if (arg.find('=') == std::string::npos && i + 1 < args.size() &&
        !args[i + 1].starts_with("--")) {
      arg += "=" + args[++i];
    }
    const size_t equals = arg.find('=');
    const std::string name = arg.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : arg.substr(equals + 1);
    if (name == "--benchmark_out") {
      if (value.empty()) throw InputError("--benchmark_out needs a file name");
      line.out = UserPath(value);
      continue;
    }
    if (name == "--benchmark_filter") line.filter = value;
    if (name == "--benchmark_format") line.console = value == "console";
    if (name == "--benchmark_list_tests") {
      line.list_only =
          !std::regex_match(value, std::regex("0|f|n|false|no|off", std::regex::icase));
    }
    if (name == "--benchmark_repetitions")
      line.repetitions = ParseNumber<int64_t>(value).value_or(1);
    if (name == "--benchmark_dry_run") line.exact_iterations = true;
    if (name == "--benchmark_min_time") {
      if (!std::regex_match(
              value, std::regex(R"([1-9][0-9]{0,8}x|([0-9]+\.?[0-9]*|\.[0-9]+)(e-?[0-9])?s?)"))) {
        throw InputError(
            StrFormat("{} is neither seconds, as in 0.5s, nor iterations, as in 10x", arg));
      }
      line.exact_iterations = value.ends_with('x');
      line.min_seconds = ParseNumber<double>(value.substr(0, value.find('s'))).value_or(0);
    }
    line.benchmark_args.push_back(arg);
  }
}

}  // namespace

std::variant<CommandLine, int> ParseCommandLine(int argc, const char* const* argv) {
  CommandLine line;
  std::string preset = "quick";
  std::string device = "cpu";
  std::string baselines = "on";
  std::string side = "all";
  int64_t seed = 1;
  int64_t iterations = 0;
  static Flags flags(std::filesystem::path(argv[0]).filename(),
                     "Times recperf's benchmarks against their baselines and ceilings.");
  flags.Add("--preset", &preset, "full adds the sweeps and uses larger stores")
      .OneOf({"quick", "full"});
  flags.Add("--device", &device, "cpu, cuda or cuda:N");
  flags.Add("--threads", &line.options.threads, "libtorch's threads").InRange(1, 1024);
  flags.Add("--seed", &seed, "Seeds all data and ids").InRange(0, 1e18);
  flags.Add("--baselines", &baselines, "off times our side alone").OneOf({"on", "off"});
  flags.Add("--iters", &iterations, "The same as --benchmark_min_time=Nx").InRange(1, 999'999'999);
  flags.Add("--dry-run", &line.dry_run, "Print what the benchmarks would need, and run none");
  flags
      .Add("--capture", &line.capture_seconds,
           "For profilers: run each benchmark for this many seconds in the NVTX range `timed`, and "
           "report no times")
      .InRange(0, 3600);
  flags.Add("--perfetto-out", &line.perfetto_out,
            "Also record the ranges of a few rounds, and write them as a trace for Perfetto");
  flags.Add("--side", &side, "With --capture: the side to run")
      .OneOf({"all", "ours", "baseline", "ceiling"});
  for (const auto& [rank, family] : Families()) family->AddFlags(flags);
  flags.SetFooter(
      "Google Benchmark's flags work too, among them:\n"
      "  --benchmark_filter=REGEX --benchmark_list_tests --benchmark_out=FILE.json\n"
      "  --benchmark_repetitions=N --benchmark_min_time=0.5s");
  flags.KeepUnknown();
  flags.SetExample("--preset=full --benchmark_repetitions=5 --benchmark_out=run.json");
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;

  line.options.full = preset == "full";
  line.options.gpu = ParseDevice(device);
  line.options.seed = seed;
  line.options.baselines = baselines == "on";
  if (side != "all") {
    if (line.capture_seconds == 0) throw InputError("--side needs --capture");
    line.side = side == "ours"       ? Side::kOurs
                : side == "baseline" ? Side::kBaseline
                                     : Side::kCeiling;
  }
  // A GPU sample costs far more than the time that it counts, so RowInfo::samples decides there.
  line.benchmark_args = {argv[0]};
  const double seconds = line.options.gpu >= 0 ? 0.0001 : line.options.full ? 0.25 : 0.08;
  TakeBenchmarkFlags({StrFormat("--benchmark_min_time={:.4f}s", seconds)}, line);
  if (const char* filter = std::getenv("BENCHMARK_FILTER")) line.filter = filter;
  if (iterations > 0) TakeBenchmarkFlags({StrFormat("--benchmark_min_time={}x", iterations)}, line);
  TakeBenchmarkFlags(flags.Rest(), line);
  if (!line.out.empty() && line.out.lexically_normal() == line.perfetto_out.lexically_normal())
    throw InputError("--perfetto-out and --benchmark_out name the same file");
  return line;
}

}  // namespace recperf::bench
