#include <exception>
#include <iostream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/flags.h"
#include "tools/gate/verdict/read_json.h"
#include "tools/report_page/history.h"
#include "tools/report_page/page.h"

namespace recperf::report {
namespace {

int Main(int argc, char** argv) {
  Request request;
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path output;
  std::filesystem::path history;
  std::string metric = "time";
  double percent = 100 * request.threshold;
  Flags flags("report", "Draws Google Benchmark results as one HTML page.");
  flags.Add("RESULTS", &inputs,
            "Verdicts as JSON, and result files or folders of them, of which two are compared as "
            "BASE, NEW");
  flags.Add("-o,--output", &output, "The page to write").Required();
  flags.Add("--history", &history, "A folder of earlier results, to plot each benchmark by commit");
  flags.Add("--benchmark_filter,--filter", &request.filter,
            "Only benchmarks that match this expression");
  flags.Add("--metric", &metric, "What changes and trends show").OneOf({"time", "speedup"});
  flags.Add("--threshold", &percent, "The least change that matters, in percent")
      .InPercent()
      .InRange(0, 1e6);
  flags.Add("--title", &request.title, "The page's heading");
  flags.SetExample("base.json new.json -o report.html");
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;
  if (inputs.empty() && history.empty()) throw InputError("give a result file or --history");
  if (output.empty()) throw InputError("-o needs a file name");
  if (metric == "speedup") request.metric = verdict::Metric::kSpeedup;
  request.threshold = percent / 100;

  for (const auto& input : inputs) {
    if (std::optional<verdict::Comparison> given = verdict::ReadVerdict(input)) {
      request.verdicts.push_back(*std::move(given));
    } else {
      request.inputs.push_back(results::ReadResults(input));
    }
  }
  if (!history.empty()) request.history = ReadHistory(history, &request.warnings);
  const Page page = RenderPage(std::move(request));
  for (const std::string& warning : page.warnings) {
    std::cerr << "warning: " << Printable(warning) << "\n";
  }
  WritePage(output, page.html, inputs);
  std::cerr << "Wrote " << Printable(output.string()) << "\n";
  return 0;
}

}  // namespace
}  // namespace recperf::report

int main(int argc, char** argv) {
  try {
    return recperf::report::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "report: " << recperf::Printable(error.what()) << "\n";
    return 2;
  }
}
