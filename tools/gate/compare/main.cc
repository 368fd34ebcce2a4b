#include <exception>
#include <iostream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/flags.h"
#include "tools/gate/compare/compare.h"
#include "tools/gate/results/result_file.h"
#include "tools/gate/verdict/gate_flags.h"

namespace recperf::comparison {
namespace {

int Main(int argc, char** argv) {
  std::filesystem::path base;
  std::filesystem::path next;
  std::string metric = "time";
  bool counters_only = false;
  Flags flags("compare", "Says whether Google Benchmark results got worse.");
  flags.Add("BASE", &base, "A result file, or a folder with one for each process").Required();
  flags.Add("NEW", &next, "The same, after the change").Required();
  flags.Add("--metric", &metric, "What to judge").OneOf({"time", "speedup"});
  flags.Add("--counters-only", &counters_only, "Ignore times; this works across machines");
  verdict::GateFlags gate(&flags);
  flags.SetExample("base.json new.json --threshold 5%");
  flags.SetFooter(
      "Exit codes: 0 pass, 1 regression, new failure or lost benchmark, 2 unusable input,\n"
      "3 inconclusive or not comparable.");
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;
  if (counters_only && flags.Given("--metric")) {
    throw InputError("--counters-only judges no --metric; give one of the two");
  }

  Options options{.threshold = gate.Threshold(), .rules = gate.Rules()};
  if (metric == "speedup") options.metric = verdict::Metric::kSpeedup;
  if (counters_only) options.metric = verdict::Metric::kCountersOnly;
  gate.CheckOutputs({base, next});
  const std::vector<results::ResultFile> base_files = results::ReadResults(base);
  const std::vector<results::ResultFile> next_files = results::ReadResults(next);
  verdict::Comparison comparison = Compare(base_files, next_files, options);
  if (std::error_code error; std::filesystem::equivalent(base, next, error)) {
    comparison.warnings.emplace_back("BASE and NEW are the same path");
  }
  return gate.Report(comparison);
}

}  // namespace
}  // namespace recperf::comparison

int main(int argc, char** argv) {
  try {
    return recperf::comparison::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "compare: " << recperf::Printable(error.what()) << "\n";
    return 2;
  }
}
