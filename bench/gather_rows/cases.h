// Builds the benchmark for one gather op on one set of inputs. Callers need no libtorch.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/gather_rows/shapes.h"
#include "bench/harness/row.h"

namespace recperf::bench {

struct GatherCase {
  std::vector<Shape> shapes;
  std::string dtype = "float32";  // one of GatherDtypes()
  bool given_outputs = false;
  bool planned = false;  // all_to_one into given outputs only: it reuses a GatherPlan
  // GPU indices, or -1 for the host. Only all_to_one takes sources other than the target; each
  // source then holds all of `shapes`.
  std::vector<int> sources = {-1};
  int target = -1;
  bool hold_stream = true;  // see gpu_row.h
};

std::vector<std::string> GatherDtypes();

std::unique_ptr<Row> AllToOneRow(const GatherCase& spec);
// REQUIRES: 2-D shapes of one height.
std::unique_ptr<Row> MergeRow(const GatherCase& spec);
// REQUIRES: equal sizes.
std::unique_ptr<Row> SumRow(const GatherCase& spec);
// Shuffles the column blocks of one tensor, which are given as for MergeRow.
std::unique_ptr<Row> PermuteRow(const GatherCase& spec);

}  // namespace recperf::bench
