#include <iostream>
#include <new>

#include "bench/input/recorded_trace.h"
#include "bench/input/trace.h"
#include "bench/input/trace_flags.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/flags.h"
#include "lib/support/user_files.h"
#include "tools/trace_tool/trace_summary.h"

namespace recperf {
namespace {

namespace fs = std::filesystem;

// A slip of the hand must not cost the user a log.
void RequireReplaceable(const fs::path& output, const fs::path& input) {
  std::error_code error;
  if (!fs::is_regular_file(output, error) || fs::is_empty(output, error)) return;
  if (fs::equivalent(output, input, error) ||
      !bench::ByteStream(output).Peek(64).starts_with(bench::kRecordedMagic)) {
    throw InputError(StrFormat("--output {} would replace the input, or a file that is no trace",
                               QuotedPath(output)));
  }
}

int Main(int argc, char** argv) {
  fs::path path;
  fs::path output;
  bench::TraceOptions options;
  int64_t batch_size = 0;
  bool json = false;
  Flags flags("trace", "Says what an id log holds and how well a cache serves it, or converts it.");
  flags.Add("file", &path, "Delimited text, JSON lines, Parquet or a trace, plain or gzip")
      .Required();
  AddTraceFlags(flags, options, "");
  flags
      .Add("--batch-size", &batch_size,
           "the bags in a step; by default as recorded, or a sixteenth of all, at most 512")
      .InRange(1, 1e9);
  flags.Add("-o,--output", &output, "write the ids to this file as a trace, and print no summary");
  flags.Add("--json", &json, "print JSON");
  flags.SetExample("ratings.csv --columns movieId --bag-by userId");
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;

  options.keep_values = !output.empty();
  if (!output.empty()) RequireReplaceable(output, path);
  const bench::Trace trace = ReadTrace(path, options);
  for (const std::string& note : trace.notes) std::cerr << "note: " << note << "\n";
  if (!output.empty()) {
    WriteFile(output, RecordedBytes(trace));
    std::cerr << StrFormat("Wrote {} bags to {}\n", trace.bags, Printable(output.string()));
    if (!json) return 0;
  }
  const TraceSummary summary = Summarize(trace, batch_size);
  if (std::cout << (json ? ToJson(summary) : ToText(summary)) << std::flush) return 0;
  std::cerr << "trace: cannot write the output\n";
  return 1;
}

}  // namespace
}  // namespace recperf

int main(int argc, char** argv) {
  try {
    return recperf::Main(argc, argv);
  } catch (const recperf::InputError& error) {
    std::cerr << "trace: " << error.what() << "\n";
    return 2;
  } catch (const std::bad_alloc&) {
    std::cerr << "trace: out of memory; choose fewer --columns, or give --max-ids\n";
  } catch (const std::exception& error) {
    std::cerr << "trace: " << error.what() << "\n";
  }
  return 1;
}
