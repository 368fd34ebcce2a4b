// Each way that rows take through an SSD TBE, set up so that a batch takes no other.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "bench/tbe_rows/path_fixture.h"

namespace recperf::bench {

struct Path {
  enum class Ceiling { kNone, kInMemory, kRawReads, kRawWrites };

  std::string what;  // for the label
  // Before each iteration, untimed.
  std::function<void()> prepare;
  std::function<void()> work;
  // The count that `work` must raise by exactly `rows`, which shows that it took this path.
  int64_t SsdStats::* count = nullptr;
  int64_t rows = 0;
  // Called once after `work`, while the fixture is checking.
  std::function<void()> check = [] {};
  Ceiling ceiling = Ceiling::kNone;
};

// Sets the fixture up for one of PathNames(). The fixture must outlive the path.
Path MakePath(const std::string& name, PathFixture& fixture);

}  // namespace recperf::bench
