// The user's say on which benchmarks count: a filter, known changes and renames.

#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tools/gate/verdict/verdict.h"

namespace recperf::verdict {

struct RowRules {
  // As --benchmark_filter: an extended regular expression to search for; a leading "-" inverts it.
  std::string filter;
  // Benchmarks that may be slower, have worse counters or be gone. Each is a whole name or its
  // leading parts up to a "/", and "*" stands for any text.
  std::vector<std::string> accepted;
  // BASE's name, or its leading parts up to a "/", and NEW's. The first that fits is used.
  std::vector<std::pair<std::string, std::string>> renames;

  // What a benchmark of BASE is called in NEW.
  std::string Renamed(const std::string& base_name) const;
  bool Accepts(const std::string& name) const;

  // Turns the accepted benchmarks' regressions, losses and doubts into kAccepted, and warns of
  // patterns that excuse nothing. A benchmark that fails is never accepted.
  void Accept(Comparison* comparison) const;
};

class RowFilter {
 public:
  // Throws InputError if `filter` is no regular expression.
  explicit RowFilter(const std::string& filter);
  ~RowFilter();

  bool Keeps(const std::string& name) const;

 private:
  struct Pattern;
  std::unique_ptr<Pattern> pattern_;  // Null keeps every benchmark.
  bool inverted_;
};

// The filter that keeps just this name.
std::string FilterForName(std::string_view name);

}  // namespace recperf::verdict
