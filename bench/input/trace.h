// Reads an id log or a trace into bags of ids. docs/logs.md lists the forms it accepts.
//
//   Trace trace = ReadTrace("ratings.csv", {.columns = {"movieId"}, .bag_by = "userId"});
//   for (const std::string& note : trace.notes) std::cerr << note << "\n";

#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "bench/input/log_layout.h"

namespace recperf::bench {

// A column is given by its name, in any case, or by its number from 1.
struct TraceOptions {
  // One table each. If empty, the columns that look like ids, and a note says which.
  std::vector<std::string> columns;
  // Lines with the same value here form one bag, adjacent or not. If empty, each line is a bag.
  std::string bag_by;
  // Of a longer log only the first lines or samples are kept, and a note says so.
  int64_t max_ids = INT64_MAX;
  LogFormat format;
  // Fills in TraceTable::values.
  bool keep_values = false;
};

struct TraceTable {
  std::string name;
  // Renumbered 0 to unique_ids - 1, bag after bag. Empty if the column holds no id.
  std::vector<int64_t> ids;
  // Bag b is ids[offsets[b]] up to ids[offsets[b + 1]]. Bags are in order of first appearance.
  std::vector<int64_t> offsets;
  int64_t unique_ids = 0;
  // By number, the id as the file has it, or a hash if that is text. May be empty.
  std::vector<int64_t> values;
  // One for each of `ids`, or none.
  std::vector<float> weights;
};

struct Trace {
  int64_t rows = 0;  // Lines of data, or the samples of a trace.
  int64_t bags = 0;
  std::vector<TraceTable> tables;
  // The assumptions made, for the caller to print. They hold no control characters.
  std::vector<std::string> notes;
  // Whether the tables' `values` are meant as rows.
  bool has_real_ids = false;
  // Of the batches that were recorded, in bags; empty for a log.
  std::vector<int64_t> batch_ends;

  bool IsWeighted() const;
  // The end of the batch that starts at bag `first`. A `size` of 0 stands for the recorded batches.
  int64_t EndOfBatch(int64_t first, int64_t size) const;
  // For EndOfBatch. A `wanted` of 0 picks the recorded batches, or else the size that gives 16
  // batches, at most 512.
  int64_t BatchSize(int64_t wanted) const;
};

// Streams the file, and keeps only the ids. Throws InputError, naming the file and the cause, if
// it is unreadable, binary, cut off, ambiguous or without any id.
Trace ReadTrace(const std::filesystem::path& path, const TraceOptions& options);

// Numbers the ids of these tables together, so that equal ids get equal numbers. REQUIRES: they
// have their `values`.
void ShareIds(Trace& trace, std::span<const size_t> tables);

}  // namespace recperf::bench
