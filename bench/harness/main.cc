// The main function of every benchmark binary.

#include <benchmark/benchmark.h>

#include <cmath>
#include <iostream>
#include <optional>

#include "bench/harness/adapter.h"
#include "bench/harness/capture.h"
#include "bench/harness/command_line.h"
#include "bench/harness/describe.h"
#include "bench/harness/libtorch.h"
#include "bench/harness/result_draft.h"
#include "bench/harness/serve.h"
#include "bench/harness/table.h"
#include "bench/harness/usage.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

void InitializeGoogleBenchmark(std::vector<std::string>& args) {
  std::vector<char*> pointers;
  pointers.reserve(args.size());
  for (std::string& arg : args) pointers.push_back(arg.data());
  auto count = static_cast<int>(pointers.size());
  // It would print its help and exit with 0.
  benchmark::Initialize(&count, pointers.data(), [] {
    throw InputError("a --benchmark_* flag has a value that Google Benchmark does not take");
  });
  if (count > 1) throw InputError(StrFormat("unknown flag or bad value: {}", pointers[1]));
}

void Introduce(const Options& options) {
  const Description description = DescribeRun(options);
  for (const auto& [key, value] : description.context) benchmark::AddCustomContext(key, value);
  for (const std::string& line : description.lines) std::cerr << line << '\n';
  for (const std::string& warning : description.warnings)
    std::cerr << "WARNING: " << warning << '\n';
}

// The rates are a cloud machine's, with two cores and a network disk.
void PrintExpectedTime(const RowList& rows, const CommandLine& line) {
  if (line.exact_iterations) return;  // nothing tells how long one takes
  const double sides = line.options.baselines ? 4 : 1;
  const auto repetitions = static_cast<double>(line.repetitions);
  double seconds = 0;
  for (const RowSpec& row : rows) {
    const double set_up =
        static_cast<double>(row.needs.memory) / 1e9 + static_cast<double>(row.needs.disk) / 2e8;
    seconds += set_up + repetitions * sides * 1.5 * line.min_seconds;
  }
  const bool minutes = seconds > 90;
  std::cerr << StrFormat("time    roughly {:.0f} {} for {} benchmark{}\n",
                         std::ceil(minutes ? seconds / 60 : seconds + 0.1), minutes ? "min" : "s",
                         rows.size(), rows.size() == 1 ? "" : "s");
}

void Conclude(std::ostream& out) {
  for (const auto& [rank, family] : Families()) out << family->Summary();
}

// The whole file may yet be written at the end.
void KeepFinished(ResultDraft& results) {
  try {
    results.KeepFinished();
  } catch (const std::exception& error) {
    std::cerr << "WARNING: " << error.what() << '\n';
  }
}

int Main(CommandLine line) {
  SettleMalloc();
  const auto trace =
      line.perfetto_out.empty() ? nullptr : std::make_unique<PerfettoTrace>(line.perfetto_out);
  const RowList rows = SelectRows(CollectRows(line.options), line.filter);
  if (ServeIfAsked(rows, line.options)) return 0;
  if (line.dry_run) {
    Introduce(line.options);
    PrintExpectedTime(rows, line);
    std::cout << NeedsTable(rows);
    Conclude(std::cout);
    return 0;
  }
  std::optional<ResultDraft> results;
  if (!line.out.empty() && !line.list_only) {
    if (line.capture_seconds > 0)
      throw InputError("--capture writes no results; drop --benchmark_out");
    line.benchmark_args.push_back("--benchmark_out=" + results.emplace(line.out).path().string());
  }
  InitializeGoogleBenchmark(line.benchmark_args);
  if (!line.list_only) Introduce(line.options);
  if (!line.list_only && line.capture_seconds > 0) return Capture(rows, line, trace.get());

  if (!line.list_only) PrintExpectedTime(rows, line);

  Table table(rows);
  Adapter adapter(rows, line.options, line.exact_iterations, trace.get(),
                  [&](const std::string& activity) {
                    if (line.console) table.Announce(activity);
                    if (results && activity.starts_with(Adapter::kSettingUp))
                      KeepFinished(*results);
                  });
  benchmark::RunSpecifiedBenchmarks(line.console ? &table : nullptr);
  benchmark::Shutdown();
  if (!line.list_only) Conclude(line.console ? std::cout : std::cerr);
  if (results) results->Finish();
  if (trace && adapter.any_measured()) trace->Write();
  if (adapter.any_failed()) return 1;
  if (line.list_only || adapter.any_measured()) return 0;
  std::cerr << "error: nothing was measured: every benchmark was skipped\n";
  return 1;
}

}  // namespace
}  // namespace recperf::bench

int main(int argc, char** argv) {
  namespace bench = recperf::bench;
  try {
    auto parsed = bench::ParseCommandLine(argc, argv);
    if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
    return bench::Main(std::get<bench::CommandLine>(std::move(parsed)));
  } catch (const std::exception& error) {
    std::cerr << "error: " << bench::MessageOf(error) << '\n';
    return dynamic_cast<const recperf::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
