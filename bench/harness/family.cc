#include "bench/harness/family.h"

#include <algorithm>
#include <regex>
#include <set>

#include "bench/harness/libtorch.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {

std::multimap<int, std::unique_ptr<Family>>& Families() {
  static std::multimap<int, std::unique_ptr<Family>> families;
  return families;
}

RowList CollectRows(const Options& options) {
  RowList declared;
  for (const auto& [rank, family] : Families()) family->AddRows(options, declared);
  RowList rows;
  std::set<std::string> names;
  for (RowSpec& row : declared) {
    const bool named = row.threads != 0 || options.threads != 1;
    if (row.threads == 0) row.threads = options.threads;
    if (named) row.name += StrFormat("/threads:{}", row.threads);
    // --threads=2 makes a benchmark the same as its twin that always has two.
    if (names.insert(row.name).second) rows.push_back(std::move(row));
  }
  return rows;
}

RowList SelectRows(const RowList& rows, const std::string& filter) {
  const bool negated = filter.starts_with('-');
  std::regex pattern;
  try {
    const bool all = filter.empty() || filter == "all";
    pattern.assign(all ? "." : filter.substr(negated ? 1 : 0), std::regex::extended);
  } catch (const std::regex_error& error) {
    throw InputError(
        StrFormat("--benchmark_filter={} is no regular expression: {}", filter, error.what()));
  }
  RowList selected;
  std::ranges::copy_if(rows, std::back_inserter(selected), [&](const RowSpec& row) {
    return std::regex_search(row.name + "/manual_time", pattern) != negated;
  });
  if (selected.empty()) {
    throw InputError(StrFormat(
        "no benchmark matches --benchmark_filter={}. --benchmark_list_tests prints the names, and "
        "--preset=full has more benchmarks.",
        filter));
  }
  return selected;
}

std::unique_ptr<Row> OpenRow(const RowSpec& spec, const Options& options) {
  if (options.gpu >= 0) {
    if (const std::string reason = WhyNoGpu(options.gpu); !reason.empty()) throw SkipRow(reason);
    if (!spec.on_gpu) throw SkipRow("this benchmark runs only on the CPU");
  }
  ConfigureLibtorch(spec.threads != 0 ? spec.threads : options.threads, options.seed);
  try {
    std::unique_ptr<Row> row = spec.set_up();
    row->Check();
    return row;
  } catch (const std::exception& error) {
    if (const std::string reason = WhyGpuIsFull(error); !reason.empty()) throw SkipRow(reason);
    throw;
  }
}

}  // namespace recperf::bench
