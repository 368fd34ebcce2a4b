#include "bench/input/trace_flags.h"

#include "bench/input/line_reader.h"

namespace recperf::bench {

void AddTraceFlags(Flags& flags, TraceOptions& options, const std::string& prefix) {
  LogFormat& format = options.format;
  flags.Add("--columns", &options.columns, prefix + "the log's id columns, by name or number")
      .CommaSeparated();
  flags.Add("--bag-by", &options.bag_by,
            prefix + "lines with the same value in this column form a bag");
  flags.Add("--list-separator", &format.list_separator,
            prefix + "a cell is a bag of ids, with this between them");
  flags.Add("--bag-per-line", &format.bag_per_line,
            prefix + "each line is a bag of any length, and all its cells are ids");
  flags
      .Add("--header-line", &format.header_line,
           prefix + "the line that names the columns, with the data right below it; 0 for none")
      .InRange(0, kFirstLines - 1);
  flags.Add("--no-quotes", &format.no_quotes, prefix + "a quote is a character like any other");
  flags.Add("--max-ids", &options.max_ids, prefix + "keep only the first lines, up to so many ids")
      .InRange(1, 1e18);
}

std::optional<std::string> GivenTraceFlag(const Flags& flags) {
  for (const char* name : {"--columns", "--bag-by", "--list-separator", "--bag-per-line",
                           "--header-line", "--no-quotes", "--max-ids"}) {
    if (flags.Given(name)) return name;
  }
  return std::nullopt;
}

}  // namespace recperf::bench
