// Sums the NVTX ranges of one capture by side, thread and nesting.

#pragma once

#include <cstdint>
#include <istream>
#include <map>
#include <string>

#include "tools/profiling/range_tree.h"

namespace recperf::profiling {

// All ranges of one name under one parent.
struct RangeNode {
  int64_t calls = 0;
  int64_t ns = 0;
  int64_t gpu_ns = 0;    // of the kernels, copies and fills launched inside, children's included
  int64_t payloads = 0;  // how many calls had one
  double payload_sum = 0;
  std::map<std::string, RangeNode> children;
};

struct SideRanges {
  // Its calls are the side's slices, and its payloads their iterations.
  RangeNode caller;
  // By thread name: what other threads began during those slices. Only the children are set.
  std::map<std::string, RangeNode> workers;
};

// By "ours", "baseline" and "ceiling", and kBetweenSlices for the rest of the range `timed`.
using RangeTree = std::map<std::string, SideRanges>;
inline constexpr char kBetweenSlices[] = "between slices";

// SQL for nsys's SQLite export. Each row is an event: kind, start, end, thread, payload,
// name.
std::string EventQuery(bool with_gpu);

// Reads the rows of EventQuery, with tabs between columns. Throws std::runtime_error on other text.
RangeTree ReadRangeTree(std::istream& events);

// One block for each side, with ranges indented under their parents, the longest first.
std::string RenderRangeTable(const RangeTree& tree, bool with_gpu);

}  // namespace recperf::profiling
