// The metadata of the commits of an SSD TBE and of a quantised one. Needs no libtorch.
//
// A TBE's is text: "recperf-tbe 2", "steps N", the settings that give the rows their meaning, a
// line each, and then "ages TABLE NOW BEGIN END" for each table that expires. Version 1 has no
// ages, and no table with a range of its own. It is still written if neither is needed, so that
// earlier releases can read it.
//
// A quantised TBE's starts with "recperf-quantized 1", and has all that it takes to open it.

#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "lib/tbe/config.h"

namespace recperf::internal {

// Of a RowAges: its time, and the numbers of its uses.
struct AgeLog {
  int64_t now = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

struct Progress {
  int64_t steps = 0;
  std::map<int64_t, AgeLog> ages;  // by table
};

std::string CheckpointText(const TbeConfig& config, bool offloading, const Progress& progress);

// Throws InputError, naming the setting, if the checkpoint was made with other ones. The config may
// have more rows in a table, and more tables at the end.
Progress ProgressOfCheckpoint(const std::string& text, const TbeConfig& config, bool offloading);

struct QuantizedModel {
  TbeConfig config;  // validated
  QuantizedPrecision precision;
};

// Leaves out what only training needs. Throws InputError for a table that `precision` cannot hold.
QuantizedModel ModelToQuantize(TbeConfig config, QuantizedPrecision precision);
std::string QuantizedText(const QuantizedModel& model);
QuantizedModel ReadQuantizedText(const std::string& text);

}  // namespace recperf::internal
