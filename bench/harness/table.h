// The console table, and the progress bar under it.

#pragma once

#include <benchmark/benchmark.h>

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "bench/harness/family.h"
#include "lib/support/units.h"

namespace indicators {
class ProgressBar;
}  // namespace indicators

namespace recperf::bench {

// Released under these names.
using recperf::FormatBytes;
using recperf::FormatRate;
using recperf::FormatSeconds;

// What each benchmark needs, and the most that any does.
std::string NeedsTable(const RowList& rows);

class Table : public benchmark::BenchmarkReporter {
 public:
  // `rows` are those that will run.
  explicit Table(const RowList& rows);
  ~Table() override;

  // Shows what is going on, if the error stream is a terminal.
  void Announce(const std::string& activity);

  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override;

 private:
  static std::string Line(const Run& run);

  size_t num_rows_;
  size_t name_width_ = 0;
  std::string family_;
  std::set<std::string> finished_;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace recperf::bench
