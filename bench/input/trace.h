// Reads a delimited id log, or one of Meta's .pt traces, into bags of ids. docs/sizing.md lists
// the forms it accepts.
//
//   Trace trace = ReadTrace("ratings.csv", {.columns = {"movieId"}, .bag_by = "userId"});
//   for (const std::string& note : trace.notes) std::cerr << note << "\n";

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace recperf::bench {

// A column is given by its name, in any case, or by its number from 1.
struct TraceOptions {
  // One table each. If empty, the columns that look like ids, and a note says which.
  std::vector<std::string> columns;
  // Lines with the same value here form one bag, adjacent or not. If empty, each line is a bag.
  std::string bag_by;
  // Of a longer log only the first lines or samples are kept, and a note says so.
  int64_t max_ids = INT64_MAX;
};

struct TraceTable {
  std::string name;
  // Renumbered 0 to unique_ids - 1, bag after bag. Empty if the column holds no id.
  std::vector<int64_t> ids;
  // Bag b is ids[offsets[b]] up to ids[offsets[b + 1]]. Bags are in order of first appearance.
  std::vector<int64_t> offsets;
  int64_t unique_ids = 0;
};

struct Trace {
  int64_t rows = 0;  // Lines of data, or the samples of a .pt trace.
  int64_t bags = 0;
  std::vector<TraceTable> tables;
  // The assumptions made, for the caller to print. They hold no control characters.
  std::vector<std::string> notes;
};

// Streams the file, and keeps only the ids. Throws InputError, naming the file and the cause, if
// it is unreadable, binary, cut off, ambiguous or without any id.
Trace ReadTrace(const std::filesystem::path& path, const TraceOptions& options);

}  // namespace recperf::bench
