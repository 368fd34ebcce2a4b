// Collects the repetitions and aggregates of a "benchmarks" list, in any order, by name.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tools/gate/results/result_file.h"

namespace recperf::results {

struct Entry {
  std::string name;
  std::string aggregate;              // "mean" or "stddev"; empty for a sample.
  std::pair<int64_t, int64_t> index;  // Family and instance; -1 where the file has none.
  int64_t repetitions = 1;
  int64_t repetition_index = -1;
  RowStatus status = RowStatus::kMeasured;
  std::string message;
  std::string label;
  double real_ns = 0;
  double cpu_ns = 0;
  std::map<std::string, double> counters;
};

class RowBuilder {
 public:
  void Add(Entry entry);
  std::vector<Row> Finish(std::vector<std::string>* warnings) &&;

 private:
  Row& RowFor(const Entry& entry);

  std::vector<Row> rows_;
  // Name and index to positions in rows_. There are several only in a file without indices.
  std::map<std::pair<std::string, std::pair<int64_t, int64_t>>, std::vector<size_t>> positions_;
};

}  // namespace recperf::results
