#include "bench/input/trace.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>
#include <utility>

#include "bench/input/json_lines.h"
#include "bench/input/log_bags.h"
#include "bench/input/log_reader.h"
#include "bench/input/parquet_rows.h"
#include "bench/input/recorded_trace.h"
#include "bench/input/torch_file.h"
#include "bench/input/torch_trace.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

void Refuse(bool given, const char* flag, const char* because) {
  if (given) throw InputError(StrFormat("{}; drop {}", because, flag));
}

void RefuseTextFlags(const LogFormat& format, const char* because) {
  Refuse(format.bag_per_line, "--bag-per-line", because);
  Refuse(format.header_line >= 0, "--header-line", because);
  Refuse(format.no_quotes, "--no-quotes", because);
}

void RefuseLogFlags(const TraceOptions& options) {
  constexpr char kBecause[] = "a trace has its own bags";
  Refuse(!options.bag_by.empty(), "--bag-by", kBecause);
  Refuse(!options.format.list_separator.empty(), "--list-separator", kBecause);
  RefuseTextFlags(options.format, kBecause);
}

std::unique_ptr<LogRows> ParquetOf(const fs::path& path, const TraceOptions& options,
                                   std::vector<std::string>& notes) {
  RefuseTextFlags(options.format, "Parquet has named columns");
  std::vector<std::string> flags;
  flags.reserve(options.columns.size());
  for (const std::string& column : options.columns) flags.push_back("--columns=" + column);
  if (!options.bag_by.empty()) flags.push_back("--bag-by=" + options.bag_by);
  if (!options.format.list_separator.empty())
    flags.push_back("--list-separator=" + options.format.list_separator);
  if (options.max_ids < INT64_MAX) flags.push_back(StrFormat("--max-ids={}", options.max_ids));
  return OpenParquet(path, flags, notes);
}

std::unique_ptr<LogRows> TextOf(ByteStream bytes, const TraceOptions& options,
                                std::vector<std::string>& notes) {
  if (IsJsonLines(bytes.Peek(kStartBytes))) {
    RefuseTextFlags(options.format, "JSON lines have named columns");
    return OpenJsonLines(std::move(bytes), notes);
  }
  if (options.format.bag_per_line) {
    constexpr char kBecause[] = "with --bag-per-line, all cells are ids of one table";
    Refuse(!options.columns.empty(), "--columns", kBecause);
    Refuse(!options.bag_by.empty(), "--bag-by", kBecause);
  }
  Cells wanted = options.columns;
  if (!options.bag_by.empty()) wanted.push_back(options.bag_by);
  return std::make_unique<LogReader>(std::move(bytes), wanted, notes, options.format);
}

Trace Read(const fs::path& path, const TraceOptions& options) {
  Trace trace;
  std::unique_ptr<LogRows> rows;
  if (std::error_code error; fs::is_directory(path, error)) {
    rows = ParquetOf(path, options, trace.notes);
  } else {
    ByteStream bytes(path);
    const std::string_view start = bytes.Peek(kStartBytes);
    const bool recorded = start.starts_with(kRecordedMagic);
    if (recorded || TorchFile::Recognizes(start)) {
      RefuseLogFlags(options);
      return recorded ? ReadRecordedTrace(bytes, options) : ReadTorchTrace(bytes, options);
    }
    RefuseYaml(path, start, "export its ids as CSV or JSON lines");
    rows = start.starts_with(kParquetMagic) ? ParquetOf(path, options, trace.notes)
                                            : TextOf(std::move(bytes), options, trace.notes);
  }
  GatherBags(*rows, options, trace);
  return trace;
}

}  // namespace

bool Trace::IsWeighted() const {
  return std::ranges::any_of(tables, [](const auto& table) { return !table.weights.empty(); });
}

int64_t Trace::EndOfBatch(int64_t first, int64_t size) const {
  return size == 0 ? *std::ranges::upper_bound(batch_ends, first) : std::min(first + size, bags);
}

int64_t Trace::BatchSize(int64_t wanted) const {
  if (wanted == 0 && !batch_ends.empty()) return 0;
  return std::min(wanted > 0 ? wanted : std::min<int64_t>((bags + 15) / 16, 512), bags);
}

Trace ReadTrace(const fs::path& path, const TraceOptions& options) {
  try {
    Trace trace = Read(path, options);
    if (std::ranges::all_of(trace.tables, [](const auto& table) { return table.ids.empty(); })) {
      throw InputError("the chosen columns hold no id");
    }
    return trace;
  } catch (const InputError& error) {
    throw InputError(StrFormat("{}: {}", Printable(path.string()), error.what()));
  }
}

void ShareIds(Trace& trace, std::span<const size_t> tables) {
  boost::unordered_flat_map<int64_t, int64_t> numbers;
  std::vector<int64_t> values;
  for (const size_t t : tables) {
    TraceTable& table = trace.tables[t];
    std::vector<int64_t> shared;
    for (const int64_t value : table.values) {
      const auto [entry, added] = numbers.try_emplace(value, std::ssize(values));
      if (added) values.push_back(value);
      shared.push_back(entry->second);
    }
    for (int64_t& id : table.ids) id = shared[id];
  }
  for (const size_t t : tables) {
    trace.tables[t].values = values;
    trace.tables[t].unique_ids = std::ssize(values);
  }
}

}  // namespace recperf::bench
