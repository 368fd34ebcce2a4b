// The report: one HTML page that needs no network and runs no script.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tools/gate/results/result_file.h"
#include "tools/gate/verdict/verdict.h"
#include "tools/report_page/run.h"

namespace recperf::report {

struct Request {
  // Exactly two that have a benchmark in common are compared, and the second is shown in detail.
  std::vector<Input> inputs;
  std::vector<verdict::Comparison> verdicts;  // Of `ab` or `compare`.
  std::vector<results::ResultFile> history;
  std::string title = "Benchmark report";
  std::string filter;  // As for verdict::RowFilter.
  verdict::Metric metric = verdict::Metric::kTime;
  double threshold = 0.05;
  std::vector<std::string> warnings;
};

struct Page {
  std::string html;
  std::vector<std::string> warnings;  // Also on the page.
};

// Throws InputError if the filter is malformed or keeps no benchmark.
Page RenderPage(Request request);

// Replaces `path` in one step, or writes to it if it is a pipe or device. Throws InputError, and
// changes nothing, if it cannot, or if `path` is one of `inputs` or is named like a result file.
void WritePage(const std::filesystem::path& path, std::string_view html,
               const std::vector<std::filesystem::path>& inputs);

}  // namespace recperf::report
