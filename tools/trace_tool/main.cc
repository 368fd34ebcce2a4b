#include <iostream>
#include <new>

#include "bench/input/trace.h"
#include "lib/core/error.h"
#include "lib/support/flags.h"
#include "tools/trace_tool/trace_summary.h"

int main(int argc, char** argv) {
  std::filesystem::path path;
  recperf::bench::TraceOptions options;
  bool json = false;
  recperf::Flags flags("trace", "Says what an id log holds, and how well an LRU cache serves it.");
  flags.Add("file", &path, "A delimited text file or a .pt trace, plain or gzip").Required();
  flags.Add("--columns", &options.columns, "Columns of ids, by name or number; one table each")
      .CommaSeparated();
  flags.Add("--bag-by", &options.bag_by, "Lines with the same value in this column form a bag");
  int64_t max_ids = 0;
  flags.Add("--max-ids", &max_ids, "Keep only the first lines or samples, up to this many ids")
      .InRange(1, 1e18);
  flags.Add("--json", &json, "Print JSON");
  flags.SetExample("ratings.csv --columns movieId --bag-by userId");
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;
  if (max_ids > 0) options.max_ids = max_ids;

  try {
    const recperf::TraceSummary summary = recperf::Summarize(ReadTrace(path, options));
    for (const std::string& note : summary.notes) std::cerr << "note: " << note << "\n";
    if (std::cout << (json ? ToJson(summary) : ToText(summary)) << std::flush) return 0;
    std::cerr << "trace: cannot write the output\n";
  } catch (const recperf::InputError& error) {
    std::cerr << "trace: " << error.what() << "\n";
    return 2;
  } catch (const std::bad_alloc&) {
    std::cerr << "trace: out of memory; choose fewer --columns, or give --max-ids\n";
  }
  return 1;
}
