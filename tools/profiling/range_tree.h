// Sums the NVTX ranges of one capture by side, thread and nesting.

#pragma once

#include <cstdint>
#include <istream>
#include <map>
#include <string>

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

// By "ours", "baseline" and "ceiling", and kBetweenSlices for the rest of the range `timed`. If
// the report does not start with that range, it is by "process N": the caller is then the main
// thread, with one call that lasts from the process's first range to its last.
using RangeTree = std::map<std::string, SideRanges>;
inline constexpr char kBetweenSlices[] = "between slices";

enum class Domains { kOurs, kAll };

// SQL for nsys's SQLite export. Each row is an event: kind, start, end, thread, payload,
// name.
std::string EventQuery(bool with_gpu, Domains domains = Domains::kOurs);

// Reads the rows of EventQuery, with tabs between columns. Throws std::runtime_error on other text.
RangeTree ReadRangeTree(std::istream& events);

bool HasGpuWork(const RangeTree& tree);

// One block for each side, with ranges indented under their parents, the longest first.
std::string RenderRangeTable(const RangeTree& tree, bool with_gpu);

}  // namespace recperf::profiling
