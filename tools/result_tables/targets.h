// What the benchmarks should reach. bench/targets.txt explains the format.

#pragma once

#include <optional>
#include <regex>
#include <string>
#include <vector>

namespace recperf::result_tables {

struct Target {
  std::string counter;
  double least;
};

// Benchmarks that are judged by the geometric mean of their speedups.
struct Group {
  std::string name;
  std::optional<double> least;
};

class Targets {
 public:
  // Throws InputError, naming the line.
  explicit Targets(const std::string& text);

  // At most one for each counter.
  std::vector<Target> OfRow(const std::string& row) const;
  // Without a target, a benchmark's group is its name up to the first parameter.
  Group GroupOf(const std::string& row) const;

 private:
  struct Line {
    std::regex rows;
    Target target;
  };

  std::vector<Line> each_;
  std::vector<Line> means_;
};

}  // namespace recperf::result_tables
